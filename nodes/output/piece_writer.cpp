#include "nodes/output/piece_writer.h"

#include <fmt/format.h>

#include "core/read/table.h"
#include "runtime/node.h"

namespace flowrun {

namespace {

/// As a batch of one, without its padding.
Value item_of_batch(const Value& value, std::int64_t item) {
  if (value.is_list() && value.on_host()) return value.list().at(item);
  return value.map_values([&](const Value& all) {
    const Tensor own = all.tensor().narrow(0, item, 1);
    const Lengths& lengths = all.lengths();
    return all.with_lengths({}).with(
        lengths ? own.narrow(lengths.axis(), 0, lengths.per_item(all.tensor().size(0))[item])
                : own);
  });
}

}  // namespace

struct PieceWriter::Work {
  OutputTarget target;
  std::string data_port;
  Open open = {};
  std::string name = {};
  std::vector<Ports> waiting = {};
  std::unique_ptr<OutputFile> file = {};
  std::unique_ptr<Content> content = {};  // After the file, which it writes to until it is gone.

  void abandon() {
    waiting.clear();
    content.reset();
    file.reset();
  }

  // The first pieces of a file may not have reached this node, so its name tells where it begins.
  void add(const Ports& piece, const std::string& source, const std::string& its_name,
           bool is_last) {
    if (name != its_name) abandon();
    name = its_name;
    if (!piece.in(data_port).absent()) waiting.push_back(piece);
    if (!content && waiting.empty()) {
      if (is_last)
        throw InputError(
            fmt::format("its input '{}' has no value, so there is nothing to write", data_port));
      return;
    }
    const std::int64_t length = piece.in("length").integer();
    if (!file) file = std::make_unique<OutputFile>(target.file_for(name));
    if (!content) content = open(*file, waiting.front(), length);
    if (!content) return;
    for (const Ports& ready : std::exchange(waiting, {})) content->add(ready);
    if (!is_last) return;
    content->finish(length);
    target.commit(*file);
    content->placed(file->path(), source, name);
    abandon();
  }
};

NodeSpec PieceWriter::spec_with(std::string type, std::string help, std::vector<PortSpec> own,
                                const std::vector<std::string>& formats) {
  own.front().optional = true;
  const std::string data = own.front().name;
  own.push_back(
      {.name = "name",
       .help =
           "The file's relative name, whose extension is replaced; without it, the step's number",
       .optional = true});
  own.push_back({"length", "The samples in the whole file"});
  for (PortSpec& port : own) port.gradient = Gradient::stops;
  return {.type = std::move(type),
          .help = std::move(help),
          .inputs = std::move(own),
          .options = OutputTarget::options(formats),
          .placement = Placement::step,
          .effects = {Effect::writes, Effect::observes},
          .check = [data](const Options&, const std::vector<std::string>& wires,
                          const ReportError& report_error) {
            if (!holds(wires, data))
              report_error("", fmt::format("it has no input '{}'", data),
                           fmt::format("add in.{} = \"...\"", data));
          }};
}

PieceWriter::PieceWriter(const NodeSetup& setup)
    : files_(&setup.files),
      work_(new Work{OutputTarget(setup), setup.node.spec->inputs.front().name}) {}

void PieceWriter::open_with(Open open) { work_->open = std::move(open); }

const OutputTarget& PieceWriter::target() const { return work_->target; }

void PieceWriter::run(Call& call) {
  static const std::vector<std::string> no_outputs;
  if (target().path() != pipe_name) files_->note_output(target().path());
  const std::vector<std::string>& sources = call.sources();
  if (sources.size() > 1 && call.in("name").absent())
    throw InputError("it gets several files in a batch, so wire their 'name'");
  for (std::int64_t item = 0; item < std::max<std::int64_t>(1, std::ssize(sources)); ++item) {
    std::vector<NamedValue> inputs = call.inputs();
    for (NamedValue& input : inputs) {
      if (sources.size() > 1) input.value = item_of_batch(input.value, item);
    }
    Ports piece(std::move(inputs), no_outputs);
    const Value& wired = piece.in("name");
    std::string name =
        wired.absent() ? fmt::format("{:04}", call.step() - call.piece().index) : only_text(wired);
    call.write([work = work_, piece = std::move(piece),
                source = sources.empty() ? "" : sources[item], name = std::move(name),
                is_last = call.piece().last()] { work->add(piece, source, name, is_last); });
  }
}

void PieceWriter::finish(Call& call) {
  call.write([work = work_] { work->abandon(); });
}

}  // namespace flowrun
