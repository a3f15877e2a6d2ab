#include "runtime/store/parent_file.h"

#include "runtime/store/note_file.h"

namespace flowrun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parent, from, checkpoint, run, step, flow, graph, preset,
                                   arguments)

std::string Parent::name() const {
  return std::filesystem::path(run.empty() ? checkpoint : run).filename();
}

void write_parent_file(const std::filesystem::path& run, const Parent& parent) {
  write_note_file(run / parent_file_name, parent);
}

std::optional<Parent> read_parent_file(const std::filesystem::path& run) {
  return read_note_file<Parent>(run / parent_file_name);
}

}  // namespace flowrun
