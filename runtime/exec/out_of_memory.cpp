#include "runtime/exec/out_of_memory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/check/options.h"
#include "core/plan/reads.h"
#include "core/report.h"

namespace flowrun {
namespace {

/// The param if the option follows it, since all else that reads it then changes too.
std::string key_to_set(const Graph& graph, const std::string& param, std::int64_t value,
                       const std::string& option) {
  const int index = index_of(graph.params, param);
  return index >= 0 && graph.params[index].value.str() == std::to_string(value) ? param : option;
}

/// It sums over all items, and divides by nothing that could be their number.
bool grows_with_batch(const Expr& expr) {
  if (expr.kind != Expr::Kind::call) return false;
  if (expr.name == "/" && expr.args[1].kind != Expr::Kind::constant) return false;
  return (expr.name == "sum" && expr.args.size() == 1) ||
         std::ranges::any_of(expr.args, grows_with_batch);
}

/// A node on the way to a loss for which several small batches do not add up to a large one.
const GraphNode* node_that_needs_the_batch(const GraphFlow& flow) {
  const auto found = std::ranges::find_if(flow.nodes, [](const GraphNode& node) {
    return !node.pruned && (node.keeps_tape || differentiates(node)) &&
           (node.spec->has(Effect::couples_items) ||
            std::ranges::any_of(node.wires, grows_with_batch, &Wire::expr));
  });
  return found == flow.nodes.end() ? nullptr : &*found;
}

/// Into how many the flow divides its tensors, and so probably its batch.
std::int64_t equal_parts(const GraphFlow& flow) {
  std::int64_t parts = 1;
  for (const GraphNode& node : flow.nodes) {
    for (const Expr* expr : expressions_of(node)) {
      for_each_part(*expr, [&](const Expr& part) {
        if (part.kind == Expr::Kind::call && part.name == "chunk" &&
            part.args[1].value.is<std::int64_t>())
          parts = std::lcm(parts, part.args[1].value.as<std::int64_t>());
      });
    }
  }
  return parts;
}

std::string smaller_batch_advice(const Graph& graph, const GraphFlow& flow) {
  const bool has_size = flow.batch >= 0 && flow.nodes[flow.batch].options.has("size");
  const std::int64_t size = has_size ? flow.nodes[flow.batch].options.integer("size") : 1;
  const std::int64_t divisible = size / std::gcd(size, equal_parts(flow));
  if (divisible == 1) return "Try shorter items, a smaller model, or precision=bf16";
  std::int64_t parts = 2;
  while (divisible % parts != 0) ++parts;
  const std::string option = fmt::format("{}.{}.size", flow.name, flow.nodes[flow.batch].name);
  const std::string smaller =
      fmt::format("{}={}", key_to_set(graph, "batch", size, option), size / parts);
  if (const GraphNode* node = node_that_needs_the_batch(flow)) {
    return fmt::format(
        "Try more ranks, or precision=bf16. {} also needs less, but changes the loss in '{}', "
        "which accumulating does not make up for",
        smaller, node->name);
  }
  std::set<std::string> accumulating;
  for (const GraphNode& node : flow.nodes) {
    if (node.pruned || node.spec->role != Role::update) continue;
    const GraphOptimizer& optimizer = graph.optimizers[node.optimizer];
    const std::int64_t steps = optimizer.options.integer("accumulate");
    const std::string key = fmt::format("optimizer.{}.accumulate", optimizer.name);
    accumulating.insert(
        fmt::format("{}={}", key_to_set(graph, "accumulate", steps, key), parts * steps));
  }
  if (accumulating.empty()) return "Try " + smaller;
  return fmt::format(
      "Try {} {}, which keeps the items in an update and needs {} times the steps. More ranks, or "
      "precision=bf16, also help",
      smaller, fmt::join(accumulating, " "), parts);
}

/// Empty if all the models whose tape the flow records recompute already.
std::string recompute_advice(const Graph& graph, const GraphFlow& flow) {
  std::set<std::string> keys;
  for (const GraphNode& node : flow.nodes) {
    if (node.pruned || !node.keeps_tape) continue;
    for (const std::string& method : options_of_kind(node, OptionKind::method)) {
      const GraphModel& model = *find_model(graph, method);
      if (!model.recompute)
        keys.insert(fmt::format("model.{}.recompute=true",
                                model.copy_of.empty() ? model.name : model.copy_of));
    }
  }
  if (keys.empty()) return "";
  return fmt::format("\n  To keep the batch and its gradients, at the cost of time, try {}",
                     fmt::join(keys, " "));
}

}  // namespace

std::string out_of_memory_message(std::string_view message, const Graph& graph,
                                  const GraphFlow& flow) {
  // The rest is about PyTorch's allocator settings.
  const std::string_view facts = message.substr(0, message.find(" If reserved but unallocated"));
  return fmt::format("out of memory. {}.{}\n  LibTorch says: {}", smaller_batch_advice(graph, flow),
                     recompute_advice(graph, flow), facts);
}

}  // namespace flowrun
