#include "nodes/output/output_target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/io/names.h"
#include "nodes/io/segment.h"
#include "nodes/sources/files.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

bool takes_one_step(const GraphFlow& flow) {
  return !flow.until && (!flow.steps || flow.steps->str() == "1");
}

}  // namespace

std::vector<OptionSpec> OutputTarget::options(const std::vector<std::string>& formats) {
  return {{"path", OptionKind::path,
           "A folder or, for a single input, a file or \"-\" for the standard output"},
          {.name = "format",
           .kind = OptionKind::text,
           .help = "The files in a folder get this format; a single file goes by its extension",
           .default_value = formats.front(),
           .choices = formats}};
}

OutputTarget::OutputTarget(const NodeSetup& setup)
    : results_(&setup.files.results()),
      path_(setup.options.text("path")),
      format_(setup.options.text("format")) {
  const bool has_pipe = setup.flow.batch >= 0 && reads_pipe(setup.flow.nodes[0]);
  const bool has_files = setup.flow.batch >= 0 && !has_pipe;
  if (has_files && !lists_files(setup.flow.nodes[0]))
    throw InputError("it needs a flow that starts from files, or one without data");
  const std::vector<OptionSpec>& declared = setup.node.spec->options;
  const std::vector<std::string>& formats = declared[index_of(declared, "format")].choices;
  std::string extension =
      is_directory(path_) ? "" : lower_case(extension_of(path_.filename().string()));
  if (path_ == pipe_name) {
    if (format_ != formats.front())
      throw InputError(
          fmt::format("a pipe carries {}, and not {}; name a file", formats.front(), format_));
    extension = format_;
    reserve_standard_output();
  }
  std::optional<Collection> inputs;
  if (has_files) inputs.emplace(files_request(setup.flow.nodes[0]));
  const bool single = inputs ? inputs->size() == 1 : has_pipe || takes_one_step(setup.flow);
  const std::string output = "'" + printable(path_.string()) + "'";
  if (!holds(formats, extension)) {
    if (!extension.empty() && single) {
      throw InputError(fmt::format("cannot write {}; end its name in .{}, or name a folder", output,
                                   fmt::join(formats, " or .")));
    }
    folder_ = std::make_shared<OutputFolder>(path_, format_, setup);
    setup.files.add_output_folder(folder_->path());
    return;
  }
  format_ = extension;
  if (!single) {
    throw InputError(fmt::format("{}, but the output {} is one; name a folder",
                                 inputs ? fmt::format("the input has {} files", inputs->size())
                                        : "the flow makes several files",
                                 output));
  }
  if (path_ == pipe_name) return;
  if (std::error_code no_such_file;
      inputs && equivalent(path_, split_segment_path(inputs->path(0)).file, no_such_file))
    throw InputError(
        fmt::format("writing {} would overwrite the input; choose another name", output));
  results_->check(path_);
}

void OutputTarget::write(const std::string& name, std::string_view bytes) const {
  OutputFile file(file_for(name));
  file.write_at(0, bytes);
  commit(file);
}

std::filesystem::path OutputTarget::file_for(const std::string& name) const {
  std::filesystem::path file = folder_ ? folder_->file_for(name, "") : path_;
  if (file.has_parent_path()) create_directories(file.parent_path());
  return file;
}

const std::string& only_text(const Value& value) {
  if (!value.is_list()) return value.text();
  if (value.list().size() != 1)
    throw InputError("it takes one file at a time; set the batch's size to 1");
  return value.list()[0].text();
}

}  // namespace flowrun
