#include <fmt/format.h>

#include <sstream>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/eval/score_table.h"
#include "nodes/io/names.h"
#include "runtime/node.h"
#include "runtime/pipes.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

bool is_column_wire(const std::string& port) { return !port.starts_with("totals."); }

class WriteTableNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "write_table",
        .help =
            "Writes a CSV row for each step, or for each file that comes in pieces, and at the end "
            "prints and writes the columns' means.",
        .inputs = {{.name = "totals",
                    .help = "Running figures, whose last values replace those columns' means",
                    .optional = true,
                    .group = true,
                    .gradient = Gradient::stops}},
        .any_inputs = PortSpec{.help = "A column: one number or text. An absent one stays empty",
                               .optional = true,
                               .gradient = Gradient::stops},
        .options = {{.name = "path",
                     .kind = OptionKind::path,
                     .help = "A folder for scores.csv and summary.csv, or a .csv file; without "
                             "it, the flow's own folder",
                     .optional = true},
                    {"digits", OptionKind::integer,
                     "The numbers in the rows have this many digits; 17 loses none", 6,
                     between(1, 17)},
                    {.name = "by",
                     .kind = OptionKind::text,
                     .help = "The means are taken apart for each value of this column",
                     .optional = true}},
        .placement = Placement::step,
        .effects = {Effect::writes, Effect::observes},
        .check = check};
  }

  explicit WriteTableNode(const NodeSetup& setup)
      : files_(&setup.files),
        reporter_(&setup.reporter),
        path_(setup.options.has("path") ? setup.options.text("path") : ""),
        by_(setup.options.has("by") ? setup.options.text("by") : ""),
        digits_(static_cast<int>(setup.options.integer("digits"))) {
    for (const Wire& wire : setup.node.wires) {
      if (is_column_wire(wire.port)) columns_.push_back(wire.port);
    }
    if (path_.empty()) return;
    if (path_ == pipe_name)
      throw InputError(
          "it writes two tables, which no pipe can carry; name a folder or a .csv file");
    if (!names_a_file()) files_->add_output_folder(path_);
    check_files();
  }

  void start(Call& call) override {
    table_.reset();
    // The flow's own folder is known only now.
    if (call.writes()) check_files();
  }

  void run(Call& call) override {
    if (!call.piece().last()) return;
    if (!table_) table_.emplace(columns_, by_, digits_);
    std::vector<Value> cells;
    for (const std::string& column : columns_) cells.push_back(call.in(column));
    table_->add(cells, call.group("totals"));
  }

  void finish(Call& call) override {
    if (!table_) return;
    const TextRows summary = table_->summary();
    std::istringstream lines(as_table(summary));
    for (std::string line; std::getline(lines, line);) reporter_->say(line);
    const auto [rows_file, summary_file] = files();
    files_->note_output(names_a_file() ? rows_file : rows_file.parent_path());
    call.write([results = &files_->results(), rows_file = rows_file, summary_file = summary_file,
                rows = table_->csv(), summary] {
      create_directories(rows_file.parent_path());
      results->write(rows_file, rows);
      results->write(summary_file, as_csv(summary));
    });
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    if (std::ranges::none_of(wires, is_column_wire))
      report_error("", "the table has no column", R"(add in.<name> = "...")");
    if (options.has("by") && !holds(wires, options.text("by"))) {
      report_error("by", "there is no column " + in_quotes(options.text("by")),
                   suggestion(options.text("by"), wires));
    }
  }

  [[nodiscard]] bool names_a_file() const {
    return has_extension(path_.filename().string(), {"csv"}) && !is_directory(path_);
  }

  [[nodiscard]] std::pair<std::filesystem::path, std::filesystem::path> files() const {
    if (names_a_file())
      return {path_, path_.parent_path() / (path_.stem().string() + "-summary.csv")};
    const std::filesystem::path folder = path_.empty() ? files_->folder() : path_;
    return {folder / "scores.csv", folder / "summary.csv"};
  }

  void check_files() const {
    files_->results().check(files().first);
    files_->results().check(files().second);
  }

  RunFiles* files_;
  Reporter* reporter_;
  std::filesystem::path path_;
  std::string by_;
  int digits_;
  std::vector<std::string> columns_;
  std::optional<ScoreTable> table_;
};

const Register<WriteTableNode> write_table_type;

}  // namespace
}  // namespace flowrun
