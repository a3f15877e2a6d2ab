#include "runtime/exec/non_finite.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/plan/reads.h"
#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

struct Cause {
  std::int64_t node = 0;  ///< The first with a non-finite value; past the last if there is none.
  std::string text;
  bool in_gradients = true;
};

Cause first_cause(const Optimizer& optimizer, const std::vector<Tensor>& gradients,
                  const Frame& frame) {
  const GraphFlow& flow = *frame.pass().flow;
  const std::int64_t nodes = std::ssize(flow.nodes);
  const GraphNode* backward = nullptr;
  for (int index = 0; index < nodes; ++index) {
    const GraphNode& node = flow.nodes[index];
    const std::vector<Value>& values = frame.values(index);
    if (const auto bad = std::ranges::find_if_not(values, all_finite); bad != values.end()) {
      return {index,
              fmt::format("the first non-finite value came from {}, output '{}'",
                          describe_node(flow, node), node.outputs[bad - values.begin()]),
              std::ranges::count(node.wires, Gradient::target, &Wire::gradient) > 0};
    }
    if (frame.ran(index) && node.optimizer >= 0 && differentiates(node) &&
        &frame.session().optimizer(node.optimizer) == &optimizer) {
      backward = &node;
    }
  }
  const auto bad =
      std::ranges::find_if_not(gradients, [](const Tensor& g) { return all_finite(g); });
  return {bad == gradients.end() ? nodes + 1 : nodes,
          fmt::format("every value was finite, but {} gave {}",
                      backward != nullptr ? describe_node(flow, *backward) : "the backward pass",
                      bad == gradients.end() ? "gradients whose norm overflows"
                                             : "a non-finite gradient for " +
                                                   optimizer.names()[bad - gradients.begin()])};
}

/// A NaN soon reaches all ranks, so the one that had it first is its source.
Cause earliest_of_all_ranks(const Cause& own, const BatchShare& share) {
  if (!share.split()) return own;
  const std::int64_t node =
      share.weight() > 0 ? own.node : std::numeric_limits<std::int64_t>::max();
  const std::vector<nlohmann::json> all =
      share.ranks().all_gather({node, own.text, own.in_gradients});
  const auto first = std::ranges::min_element(
      all, {}, [](const nlohmann::json& cause) { return cause[0].get<std::int64_t>(); });
  return {first->at(0),
          fmt::format("on rank {}, {}", first - all.begin(), first->at(1).get<std::string>()),
          first->at(2)};
}

void report_skip(const Optimizer& optimizer, const GradientStep& step, const std::string& cause,
                 bool overflowed, Console& console) {
  std::string message =
      fmt::format("step {}: skipped the update of optimizer '{}': ", step.number + 1,
                  optimizer.declared().name);
  if (overflowed) {
    console.say(fmt::format("{}fp16 overflowed, so its loss scale is now {:g}", message,
                            optimizer.loss_scale()));
    return;
  }
  message += cause;
  for (const std::string& source : step.sources)
    message += "\n  in the batch: " + printable(source);
  console.warn(message);
}

}  // namespace

bool collect_gradients(Optimizer& optimizer, const Frame& frame, bool for_update) {
  Session& session = frame.session();
  const std::vector<Tensor> gradients = optimizer.gradients();
  const GradientStep step{frame.step(), frame.sources};
  using enum Optimizer::Update;
  const Optimizer::Collected collected = optimizer.collect(step, frame.share,
                                                           !for_update            ? none
                                                           : session.rehearsing() ? now
                                                                                  : when_ready);
  if (collected.finite.defined()) session.undo().undo_unless(collected.finite);
  if (collected.dropped) session.undo().undo();
  if (session.rehearsing() || (!collected.dropped && collected.dropped_before.empty()))
    return !collected.dropped;

  const GraphOptimizer& declared = optimizer.declared();
  const Cause cause = collected.dropped ? earliest_of_all_ranks(
                                              first_cause(optimizer, gradients, frame), frame.share)
                                        : Cause();
  const bool overflowed = optimizer.back_off(cause.in_gradients) && cause.in_gradients;
  for (const GradientStep& earlier : collected.dropped_before)
    report_skip(optimizer, earlier, "its loss or its gradients were not finite", overflowed,
                session.console());
  if (!collected.dropped) return true;
  report_skip(optimizer, step, cause.text, overflowed, session.console());
  if (overflowed) return false;
  if (optimizer.consecutive_skips() >= declared.options.integer("max_skips")) {
    throw std::runtime_error(fmt::format(
        "{} updates in a row had a non-finite loss or gradient (optimizer.{}.max_skips), so the "
        "run stops. Its checkpoints are untouched. Try a lower learning rate, or look at the node "
        "and the files named above.",
        optimizer.consecutive_skips(), declared.name));
  }
  return false;
}

}  // namespace flowrun
