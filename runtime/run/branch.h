#pragma once

#include "core/load.h"
#include "runtime/host/settings.h"
#include "runtime/store/parent_file.h"

// --from: a new run that goes on from another's checkpoint. It is a copy that resumes with changes.
namespace flowrun {

/// Puts the parent's graph, flow, preset and arguments below the command's own. `settings.from`
/// becomes the checkpoint's folder, or empty if `settings.out` is this branch already. Writes
/// nothing. Throws InputError.
Parent take_after_parent(LoadRequest& request, RunSettings& settings);

/// Copies what the run folder `out` needs of the parent to resume, unless it has that already.
/// Takes the copies back if the run has not opened by the end of its life, since the parent's
/// scores would then pass for the branch's.
class BranchStart {
 public:
  BranchStart(const Parent& parent, std::filesystem::path out);
  BranchStart(const BranchStart&) = delete;
  BranchStart& operator=(const BranchStart&) = delete;
  ~BranchStart();

 private:
  [[nodiscard]] bool holds_only_copies() const;

  std::filesystem::path out_;
  std::int64_t step_;
  std::vector<std::filesystem::path> copies_;
};

}  // namespace flowrun
