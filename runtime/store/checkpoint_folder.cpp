#include "runtime/store/checkpoint_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/text.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

// A checkpoint has these names while it is being written, and removed.
constexpr std::string_view scratch_name = ".incomplete";
constexpr std::string_view discarded_prefix = ".discarded-";

/// NFS cannot remove a file that is open, such as in a notebook. So a folder first makes way, and
/// each later call tries again.
void discard(const fs::path& folder) {
  if (exists(folder)) {
    fs::path aside;
    for (int number = 0; aside.empty() || exists(aside); ++number)
      aside = folder.parent_path() / fmt::format("{}{}", discarded_prefix, number);
    fs::rename(folder, aside);
  }
  std::error_code later;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.parent_path(), later)) {
    if (!entry.path().filename().string().starts_with(discarded_prefix)) continue;
    for (const fs::directory_entry& file : fs::directory_iterator(entry, later))
      fs::remove_all(file, later);
    fs::remove(entry, later);
  }
}

}  // namespace

std::vector<std::int64_t> CheckpointFolder::steps() const {
  constexpr std::string_view prefix = "step-";
  std::vector<std::int64_t> steps;
  if (!fs::is_directory(folder_)) return steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    std::int64_t step = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), step);
    if (path_of(step).filename() == name) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

fs::path CheckpointFolder::path_of(std::int64_t step) const {
  return folder_ / fmt::format("step-{:08}", step);
}

std::optional<Checkpoint> CheckpointFolder::newest_manifest() const {
  for (std::vector<std::int64_t> all = steps(); !all.empty(); all.pop_back()) {
    std::optional<Checkpoint> checkpoint = try_read_manifest(path_of(all.back()));
    if (checkpoint && checkpoint->step == all.back()) return checkpoint;
  }
  return std::nullopt;
}

std::optional<Checkpoint> CheckpointFolder::read_newest(
    const std::function<void(const std::string&)>& warn) const {
  std::vector<std::int64_t> candidates = steps();
  // The link outlives checkpoints that were removed by hand.
  if (candidates.empty() && !fs::exists(fs::symlink_status(folder_ / "latest")))
    return std::nullopt;
  for (; !candidates.empty(); candidates.pop_back()) {
    const fs::path path = path_of(candidates.back());
    try {
      Checkpoint checkpoint = read_checkpoint(path);
      if (checkpoint.step == candidates.back()) return checkpoint;
      throw DamagedCheckpoint(fmt::format("it holds step {}", checkpoint.step));
    } catch (const DamagedCheckpoint& damage) {
      warn(fmt::format("checkpoint {} is corrupt: {}", printable(path.string()), damage.what()));
    }
  }
  throw InputError(fmt::format(
      "no checkpoint in {} can be loaded. Restore one from a backup, or choose another --out to "
      "start afresh",
      printable(folder_.string())));
}

void CheckpointFolder::roll_back_to(const Checkpoint& checkpoint) const {
  discard(folder_ / scratch_name);
  for (const std::int64_t step : steps()) {
    if (step <= checkpoint.step) continue;
    const fs::path aside = folder_ / ("corrupt-" + path_of(step).filename().string());
    discard(aside);
    fs::rename(path_of(step), aside);
  }
  point_links(checkpoint);
}

void CheckpointFolder::add(const Checkpoint& checkpoint, std::int64_t keep) const {
  const fs::path scratch = folder_ / scratch_name;
  try {
    discard(scratch);
    fs::create_directories(scratch);
    const std::vector<std::int64_t> earlier = steps();
    write_checkpoint(scratch, checkpoint, earlier.empty() ? "" : path_of(earlier.back()));
    fs::rename(scratch, path_of(checkpoint.step));
  } catch (const std::system_error& error) {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
    throw std::runtime_error(fmt::format(
        "the checkpoint of step {} could not be saved: {}. Earlier checkpoints are untouched",
        checkpoint.step, error.what()));
  }
  point_links(checkpoint);
  sync_path(folder_);
  sync_path(folder_.parent_path());

  const std::vector<std::int64_t> all = steps();
  for (std::int64_t i = 0; i + keep < std::ssize(all); ++i) {
    if (all[i] == checkpoint.best_step || std::ranges::count(checkpoint.runners_up, all[i]) > 0 ||
        std::ranges::count(checkpoint.former_bests, all[i]) > 0)
      continue;
    discard(path_of(all[i]));
  }
}

void CheckpointFolder::point_links(const Checkpoint& newest) const {
  point_link("best", newest.best_step);
  point_link("latest", newest.step);
}

void CheckpointFolder::point_link(const std::string& name, std::optional<std::int64_t> step) const {
  const fs::path link = folder_ / name;
  if (fs::is_directory(fs::symlink_status(link))) {
    // Copying a run with its links followed leaves a real folder here.
    fs::remove_all(folder_ / ("copied-" + name));
    fs::rename(link, folder_ / ("copied-" + name));
  }
  if (!step || !fs::exists(path_of(*step))) {
    fs::remove(link);
    return;
  }
  const fs::path next = folder_ / ("." + name + ".partial");
  fs::remove(next);
  std::error_code no_links;
  fs::create_directory_symlink(path_of(*step).filename(), next, no_links);
  if (no_links) write_file(next, path_of(*step).filename().string());
  fs::rename(next, link);
}

fs::path follow_checkpoint_link(const fs::path& path) {
  constexpr std::uintmax_t longest_name = 32;
  const bool is_link_file = (path.filename() == "best" || path.filename() == "latest") &&
                            fs::is_regular_file(path) && fs::file_size(path) <= longest_name;
  return is_link_file ? path.parent_path() / fs::path(read_file(path)).filename() : path;
}

}  // namespace flowrun
