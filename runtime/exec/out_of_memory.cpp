#include "runtime/exec/out_of_memory.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/report.h"

namespace flowrun {
namespace {

/// The param if the batch follows it, since other flows then shrink too.
std::string batch_key(const Graph& graph, const GraphFlow& flow, std::int64_t size) {
  const int param = index_of(graph.params, "batch");
  const bool follows = param >= 0 && graph.params[param].value.str() == std::to_string(size);
  return follows ? "batch" : fmt::format("{}.{}.size", flow.name, flow.nodes[flow.batch].name);
}

std::string smaller_batch_advice(const Graph& graph, const GraphFlow& flow) {
  const bool has_size = flow.batch >= 0 && flow.nodes[flow.batch].options.has("size");
  const std::int64_t size = has_size ? flow.nodes[flow.batch].options.integer("size") : 1;
  if (size == 1) return "Try shorter items, a smaller model, or precision=bf16";
  std::string smaller = fmt::format("Try {}={}", batch_key(graph, flow, size), (size + 1) / 2);
  std::string accumulating;
  for (const GraphNode& node : flow.nodes) {
    if (node.pruned || !node.spec->steps_optimizer) continue;
    const GraphOptimizer& optimizer = graph.optimizers[node.optimizer];
    accumulating += fmt::format(" optimizer.{}.accumulate={}", optimizer.name,
                                2 * optimizer.options.integer("accumulate"));
  }
  if (accumulating.empty()) return smaller;
  return fmt::format(
      "{}{}, which keeps the items in an update and needs twice the steps. More ranks, or "
      "precision=bf16, also help",
      smaller, accumulating);
}

}  // namespace

bool is_out_of_memory(std::string_view message) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"out of memory", "can't allocate memory",
                                              "_ALLOC_FAILED"},
      [&](std::string_view words) { return message.find(words) != std::string_view::npos; });
}

std::string out_of_memory_message(std::string_view message, const Graph& graph,
                                  const GraphFlow& flow) {
  // The rest is about PyTorch's allocator settings.
  const std::string_view facts = message.substr(0, message.find(" If reserved but unallocated"));
  return fmt::format("out of memory. {}.\n  LibTorch says: {}", smaller_batch_advice(graph, flow),
                     facts);
}

}  // namespace flowrun
