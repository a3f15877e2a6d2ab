#include "runtime/run/branch.h"

#include <fmt/format.h>

#include "core/read/arguments.h"
#include "core/text.h"
#include "runtime/dashboard/event_files.h"
#include "runtime/host/console.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/command_file.h"
#include "runtime/store/metrics_file.h"
#include "runtime/store/run_lock.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_parent(const fs::path& from, const std::string& why) {
  throw InputError(fmt::format("--from {}: {}", printable(from.string()), why));
}

/// Without a slash at its end, and with its links left as they are.
fs::path as_named(const fs::path& path) {
  return (absolute(path) / "").lexically_normal().parent_path();
}

std::string kept_steps(const fs::path& run) {
  std::string steps;
  for (const std::int64_t step : CheckpointFolder(run).steps())
    steps += fmt::format("{} {}", steps.empty() ? "; that run has kept the steps" : ",", step);
  return steps;
}

Parent look_up_parent(const fs::path& from) {
  fs::path folder = follow_checkpoint_link(as_named(from));
  if (!exists(folder))
    refuse_parent(from, "there is no such folder" + kept_steps(folder.parent_path().parent_path()));
  if (const std::vector<std::int64_t> steps = CheckpointFolder(folder).steps(); !steps.empty())
    folder = CheckpointFolder(folder).path_of(steps.back());
  if (!has_checkpoint_manifest(folder)) {
    refuse_parent(from,
                  "it is no checkpoint, and no run that has one; to start from weights alone, use "
                  "init=");
  }
  const std::optional<Checkpoint> checkpoint = try_read_manifest(folder);
  if (!checkpoint) refuse_parent(from, "the checkpoint's manifest is corrupt");
  Parent parent{as_named(from), canonical(folder), run_around(folder), checkpoint->step,
                checkpoint->flow};
  if (const std::optional<StoredCommand> command = read_command_file(parent.run)) {
    parent.graph = command->file.empty() ? command->graph : command->file;
    parent.preset = command->preset;
    parent.arguments = command->arguments;
  }
  return parent;
}

/// What a branch that has begun has recorded, since its parent may have moved on or gone.
Parent parent_of_existing(const fs::path& from, const fs::path& out) {
  const std::optional<Parent> parent = read_parent_file(out);
  if (parent && parent->from == as_named(from)) return *parent;
  if (const Parent named = look_up_parent(from); parent && parent->checkpoint == named.checkpoint)
    return *parent;
  throw InputError(fmt::format("{} holds a run that did not branch from {}; choose a new --out",
                               printable(out.string()), printable(from.string())));
}

/// The checkpoint, and those before it that it names as its best.
void copy_checkpoints(const Parent& parent, const fs::path& to) {
  const CheckpointFolder own(to);
  create_directories(own.path_of(parent.step));
  copy(parent.checkpoint, own.path_of(parent.step));
  Checkpoint checkpoint;
  try {
    checkpoint = read_checkpoint(own.path_of(parent.step));
  } catch (const DamagedCheckpoint& damage) {
    refuse_parent(parent.from, fmt::format("the checkpoint is corrupt: {}", damage.what()));
  }
  std::vector<std::int64_t> bests = checkpoint.runners_up;
  bests.insert(bests.end(), checkpoint.former_bests.begin(), checkpoint.former_bests.end());
  bests.push_back(checkpoint.best_step.value_or(parent.step));
  for (const std::int64_t step : bests) {
    const fs::path theirs = CheckpointFolder(parent.run).path_of(step);
    if (!parent.run.empty() && exists(theirs) && !exists(own.path_of(step)))
      copy(theirs, own.path_of(step));
  }
}

/// Resuming cuts these back to the checkpoint's step.
void copy_records(const fs::path& run, const fs::path& to) {
  std::vector<fs::path> records = event_files_in(run);
  for (const char* name : {metrics_file_name, "skipped.csv", "graph.toml", "index", "models"}) {
    if (exists(run / name)) records.push_back(run / name);
  }
  for (const fs::path& record : records) {
    using enum fs::copy_options;
    copy(is_symlink(record) ? canonical(record) : record, to / record.filename(),
         recursive | copy_symlinks);
  }
  // A parent that is kept read-only must not make its branch so.
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(to)) {
    if (!entry.is_symlink()) permissions(entry, fs::perms::owner_write, fs::perm_options::add);
  }
}

}  // namespace

Parent take_after_parent(LoadRequest& request, RunSettings& settings) {
  const bool only_looks = !settings.inspect.empty();
  if (settings.out.empty() && !only_looks)
    throw InputError("--from needs --out, a new folder for the branch");
  const bool has_begun = !only_looks && !CheckpointFolder(settings.out).steps().empty();
  Parent parent =
      has_begun ? parent_of_existing(settings.from, settings.out) : look_up_parent(settings.from);
  if (!settings.flow.empty() && settings.flow != parent.flow) {
    refuse_parent(settings.from,
                  fmt::format("it goes on with the flow {} of that run; another flow takes its "
                              "weights with init=",
                              in_quotes(parent.flow)));
  }
  if (request.file.empty()) request.file = parent.graph;
  if (request.file.empty()) refuse_parent(settings.from, "its graph is not known, so name it");

  request.flow = settings.flow = parent.flow;
  if (!parent.graph.empty()) put_below(request, parent.preset, parent.arguments);
  settings.from = has_begun ? "" : parent.checkpoint;
  if (only_looks) settings.out = parent.run.empty() ? parent.checkpoint : parent.run;
  return parent;
}

BranchStart::BranchStart(const Parent& parent, fs::path out)
    : out_(std::move(out)), step_(parent.step) {
  if (!CheckpointFolder(out_).steps().empty()) return;
  const RunLock lock(out_);
  if (has_saved_before(out_)) {
    throw InputError(fmt::format("{} holds a run whose checkpoints are gone; choose a new --out",
                                 printable(out_.string())));
  }
  const fs::path staged = out_ / ".branching";
  remove_all(staged);
  try {
    copy_checkpoints(parent, staged);
    if (!parent.run.empty()) copy_records(parent.run, staged);
  } catch (...) {
    remove_all(staged);
    throw;
  }
  remove(out_ / command_file_name);
  write_parent_file(out_, parent);
  // The checkpoints come last, since they make the folder a branch that has begun.
  std::vector<fs::path> records(fs::directory_iterator(staged), {});
  std::ranges::partition(records,
                         [](const fs::path& at) { return at.filename() != "checkpoints"; });
  copies_ = {out_ / parent_file_name};
  for (const fs::path& record : records) {
    const fs::path own = out_ / record.filename();
    remove_all(own);
    rename(record, own);
    // The run may train more into `models` before it opens.
    if (record.filename() != "models") copies_.insert(copies_.begin(), own);
  }
  remove(staged);
}

bool BranchStart::holds_only_copies() const {
  const std::vector<std::int64_t> steps = CheckpointFolder(out_).steps();
  return !steps.empty() && steps.back() == step_ && !exists(out_ / command_file_name);
}

BranchStart::~BranchStart() {
  try {
    if (copies_.empty() || !holds_only_copies()) return;
    const RunLock lock(out_);
    for (const fs::path& copy : copies_) remove_all(copy);
  } catch (const std::exception& error) {
    Console().warn(fmt::format("the copies of the parent stay: {}", error.what()));
  }
}

}  // namespace flowrun
