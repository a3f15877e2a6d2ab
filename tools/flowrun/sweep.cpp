#include "tools/flowrun/sweep.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "core/read/arguments.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/compare/comparison.h"
#include "runtime/host/child.h"
#include "runtime/host/console.h"
#include "runtime/host/device.h"
#include "runtime/host/signals.h"
#include "runtime/run/branch.h"
#include "runtime/run/open_graph.h"
#include "runtime/run/run.h"
#include "tools/flowrun/grid.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

/// The graph of the first point that has no mistake. A mistake that all have is the command's.
LoadResult first_sound_graph(const Arguments& arguments, const std::vector<GridPoint>& grid) {
  std::optional<LoadResult> first;
  for (const GridPoint& point : grid) {
    LoadRequest request = arguments.load;
    RunSettings settings = arguments.run;
    std::ranges::copy(point.overrides, std::back_inserter(request.overrides));
    if (!settings.from.empty()) {
      if (!settings.out.empty()) settings.out /= point.name;
      take_after_parent(request, settings);
    }
    request.only_to_inspect = true;
    LoadResult loaded = open_graph(request);
    if (loaded.ok() && !choose_flow(loaded.graph, settings).trains)
      throw InputError("--sweep is for a flow that trains, and this one does not");
    if (loaded.ok()) return loaded;
    if (!first) first = std::move(loaded);
  }
  return first.value_or(LoadResult());
}

/// The command without the options that differ from run to run.
std::vector<std::string> common_words(const std::vector<std::string>& words) {
  std::vector<std::string> kept;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string option = key_of_argument(words[at]);
    if (option != "--sweep" && option != "--out" && option != "--device") {
      kept.push_back(words[at]);
    } else if (option == words[at]) {
      ++at;
    }
  }
  return kept;
}

/// Keeps one run going on each device.
class Sweep {
 public:
  Sweep(const Arguments& arguments, std::vector<GridPoint> grid, fs::path out)
      : words_(common_words(arguments.words)), grid_(std::move(grid)), out_(std::move(out)) {
    for (std::string& device : devices_for(arguments.run.device, std::max(arguments.run.ranks, 1)))
      slots_.push_back({std::move(device)});
    slots_.resize(std::min(slots_.size(), grid_.size()));
  }

  void run() {
    bool passed_on = false;
    for (std::size_t next = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      const bool must_pass_on = stop_signal() != 0 && !std::exchange(passed_on, true);
      for (Slot& slot : slots_) {
        if (slot.process != 0 && must_pass_on) pass_on_stop_signal(slot.process);
        if (slot.process != 0) reap(slot);
        if (slot.process == 0 && stop_signal() == 0 && next < grid_.size()) start(next++, slot);
      }
      if (std::ranges::count(slots_, 0, &Slot::process) == std::ssize(slots_)) return;
    }
  }

  /// Those that have come far enough to be compared.
  [[nodiscard]] std::vector<fs::path> runs() const {
    std::vector<fs::path> folders;
    for (const GridPoint& point : grid_) {
      if (exists(out_ / point.name / "graph.toml")) folders.push_back(out_ / point.name);
    }
    return folders;
  }

  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  struct Slot {
    std::string device;
    pid_t process = 0;
    std::size_t point = 0;
  };

  /// Runs that go on side by side cannot share the terminal.
  [[nodiscard]] fs::path log_of(std::size_t point) const {
    return slots_.size() > 1 ? out_ / (grid_[point].name + ".log") : fs::path();
  }

  void start(std::size_t point, Slot& slot) {
    std::vector<std::string> words = words_;
    std::ranges::copy(grid_[point].overrides, std::back_inserter(words));
    words.insert(words.end(), {"--out", out_ / grid_[point].name});
    if (!slot.device.empty()) words.insert(words.end(), {"--device", slot.device});
    const fs::path log = log_of(point);
    console_.say(printable(fmt::format(
        "Run {} of {}: {}{}", point + 1, grid_.size(), grid_[point].name,
        log.empty() ? "" : fmt::format(", on {}, into {}", slot.device, log.string()))));
    slot.process = start_child(std::move(words), {}, log);
    slot.point = point;
  }

  void reap(Slot& slot) {
    int status = 0;
    if (::waitpid(slot.process, &status, WNOHANG) != slot.process) return;
    slot.process = 0;
    const std::string ending = printable(grid_[slot.point].name + " " + how_it_ended(status));
    const fs::path log = log_of(slot.point);
    if (status != 0 && stop_signal() == 0)
      failures_.push_back(ending + (log.empty() ? "" : "; see " + printable(log.string())));
    console_.say(log.empty() ? "" : ending);
  }

  std::vector<std::string> words_;
  std::vector<GridPoint> grid_;
  fs::path out_;
  std::vector<Slot> slots_;
  std::vector<std::string> failures_;
  Console console_;
};

}  // namespace

int run_sweep(const Arguments& arguments) {
  const std::vector<GridPoint> grid = grid_of(arguments.sweeps, arguments.load.overrides);
  const LoadResult loaded = first_sound_graph(arguments, grid);
  if (!loaded.ok()) {
    print_diagnostics(loaded.diagnostics);
    return 2;
  }
  fs::path out = arguments.run.out;
  if (out.empty()) out = run_folder_of(loaded.graph, arguments.run).concat("-sweep");
  if (exists(out) && (is_run_folder(out) || !is_directory(out))) {
    throw InputError(fmt::format("{} is a run or a file; give the sweep a folder of its own",
                                 printable(out.string())));
  }
  const ResultWriter writer = comparison_writer({out}, arguments.run.overwrite);
  writer.check(out / comparison_file_name);
  create_directories(out);

  catch_stop_signals(/*quietly=*/true);
  Sweep sweep(arguments, grid, out);
  sweep.run();
  if (!sweep.runs().empty()) compare_runs(sweep.runs(), out, writer);
  for (const std::string& failure : sweep.failures())
    std::cerr << fitted("error: the run " + failure, Channel::errors) << '\n';
  if (stop_signal() == 0) return sweep.failures().empty() ? 0 : 1;
  Console().say(
      fmt::format("Stopped by signal {}. The same command resumes the sweep.", stop_signal()));
  return 128 + stop_signal();
}

}  // namespace flowrun
