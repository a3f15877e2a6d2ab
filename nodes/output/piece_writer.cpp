#include "nodes/output/piece_writer.h"

#include <fmt/format.h>

#include "runtime/node.h"

namespace flowrun {

struct PieceWriter::Work {
  OutputTarget target;
  Open open;
  std::string name = {};
  std::unique_ptr<PartialFile> file = {};
  std::unique_ptr<Content> content = {};  // After the file, which it writes to until it is gone.

  void abandon() {
    content.reset();
    file.reset();
  }

  // The first pieces of a file may have had nothing to write, so its name tells where it begins.
  void add(const Ports& piece, const std::string& its_name, bool is_last) {
    if (!file || name != its_name) {
      abandon();
      name = its_name;
      file = std::make_unique<PartialFile>(target.file_for(name));
      content = open(*file, target.format(), piece);
    }
    content->add(piece);
    if (!is_last) return;
    content->finish();
    target.commit(*file);
    abandon();
  }
};

NodeSpec PieceWriter::spec_with(std::string type, std::string help, std::vector<PortSpec> own,
                                const std::vector<std::string>& formats) {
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
          .effects = {Effect::writes, Effect::observes}};
}

PieceWriter::PieceWriter(const NodeSetup& setup, Open open)
    : files_(&setup.files), work_(new Work{OutputTarget(setup), std::move(open)}) {}

void PieceWriter::run(Call& call) {
  static const std::vector<std::string> no_outputs;
  files_->note_output(work_->target.path());
  const Value& name = call.in("name");
  call.write([work = work_, piece = Ports(call.inputs(), no_outputs),
              name = name.absent() ? fmt::format("{:04}", call.step() - call.piece().index)
                                   : only_text(name),
              is_last = call.piece().last()] { work->add(piece, name, is_last); });
}

void PieceWriter::finish(Call& call) {
  call.write([work = work_] { work->abandon(); });
}

}  // namespace flowrun
