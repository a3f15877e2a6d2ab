#include "runtime/run/base_run.h"

#include "runtime/run/run.h"
#include "runtime/store/checkpoint_folder.h"

namespace flowrun {
namespace {

/// Empty if the folder has no checkpoint that can tell.
std::string flow_trained_in(const std::filesystem::path& run) {
  const CheckpointFolder checkpoints(run);
  for (const std::int64_t step : checkpoints.steps()) {
    try {
      return read_checkpoint(checkpoints.path_of(step), "").flow;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return {};
}

/// The run of a flow in or below `root`; empty if there is none.
std::filesystem::path run_of(const Graph& graph, const GraphFlow& flow,
                             const std::filesystem::path& root) {
  if (flow_trained_in(root) == flow.name) return root;
  const GraphFlow* base = graph.find_flow(flow.builds_on);
  const std::filesystem::path above = base != nullptr ? run_of(graph, *base, root) : "";
  const std::filesystem::path own = above / "flows" / flow.name;
  return !above.empty() && flow_trained_in(own) == flow.name ? own : "";
}

}  // namespace

std::optional<BaseRun> find_base_run(const Graph& graph, const RunSettings& settings) {
  const GraphFlow& flow = choose_flow(graph, settings);
  const GraphFlow* base_flow = graph.find_flow(flow.builds_on);
  if (base_flow == nullptr) return std::nullopt;
  const std::filesystem::path root = run_folder_of(graph, settings);
  const std::filesystem::path base = run_of(graph, *base_flow, root);
  if (!flow.trains) {
    if (base.empty() && graph.init.from.empty() && !flow_trained_in(root).empty()) {
      throw InputError("the flow '" + flow.name + "' uses what the flow '" + flow.builds_on +
                       "' trains; run that first, or name its run with init=");
    }
    return BaseRun{.out = base.empty() ? root : base};
  }
  // The folder that `train` would take by default stays free for it.
  const std::filesystem::path apart =
      settings.out.empty() ? root.string() + "." + flow.name : root.string();
  return BaseRun{.out = base.empty() ? apart : base / "flows" / flow.name, .init = base};
}

}  // namespace flowrun
