#include "runtime/non_finite.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "runtime/exec/node_error.h"
#include "runtime/session.h"

namespace flowrun {
namespace {

std::string first_cause(const Optimizer& optimizer, const std::vector<Tensor>& gradients,
                        const Frame& frame) {
  const GraphFlow& flow = *frame.pass().flow;
  const GraphNode* backward = nullptr;
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    const GraphNode& node = flow.nodes[index];
    const std::vector<Value>& values = frame.values(index);
    if (const auto bad = std::ranges::find_if_not(values, all_finite); bad != values.end()) {
      return fmt::format("the first non-finite value came from {}, output '{}'",
                         describe_node(flow, node), node.outputs[bad - values.begin()]);
    }
    if (frame.ran(index) && node.optimizer >= 0 && !node.spec->steps_optimizer &&
        &frame.session().optimizer(node.optimizer) == &optimizer) {
      backward = &node;
    }
  }
  const auto bad =
      std::ranges::find_if_not(gradients, [](const Tensor& g) { return all_finite(g); });
  return fmt::format("every value was finite, but {} gave {}",
                     backward != nullptr ? describe_node(flow, *backward) : "the backward pass",
                     bad == gradients.end() ? "gradients whose norm overflows"
                                            : "a non-finite gradient for " +
                                                  optimizer.names()[bad - gradients.begin()]);
}

}  // namespace

bool all_finite(const Value& value) {
  if (value.is_list()) return std::ranges::all_of(value.list(), all_finite);
  if (!value.is_tensor()) return !value.is_scalar() || std::isfinite(value.number());
  // A finite sum settles it in one quick pass; a sum may also overflow, though.
  const Tensor tensor = value.tensor().detach();
  return tensor.sum().isfinite().item<bool>() || tensor.isfinite().all().item<bool>();
}

bool collect_gradients(Optimizer& optimizer, const Frame& frame) {
  const std::vector<Tensor> gradients = optimizer.gradients();
  if (optimizer.collect()) return true;
  Session& session = frame.session();
  session.undo().undo();
  if (session.rehearsing()) return false;

  const GraphOptimizer& declared = optimizer.declared();
  std::string message =
      fmt::format("step {}: skipped the update of optimizer '{}': {}", frame.step() + 1,
                  declared.name, first_cause(optimizer, gradients, frame));
  for (const std::string& source : frame.sources)
    message += "\n  in the batch: " + printable(source);
  session.console().warn(message);
  if (optimizer.refusals() >= declared.options.integer("max_skips")) {
    throw std::runtime_error(fmt::format(
        "{} updates in a row had a non-finite loss or gradient (optimizer.{}.max_skips), so the "
        "run stops. Its checkpoints are untouched. Try a lower learning rate, or look at the node "
        "and the files named above.",
        optimizer.refusals(), declared.name));
  }
  return false;
}

}  // namespace flowrun
