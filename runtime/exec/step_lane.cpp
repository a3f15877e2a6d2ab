#include "runtime/exec/step_lane.h"

#include <c10/core/AutogradState.h>
#include <tbb/flow_graph.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "runtime/exec/joint_call.h"
#include "runtime/exec/loop.h"

namespace flowrun {

namespace {

/// Usually the node's own. Those of a joint call all come at the place of its last node.
void add_turns_at(const BuiltNode& node, std::vector<std::function<void(Frame&)>>& turns) {
  const auto node_at = [&](int index) { return &node + (index - node.index()); };
  const auto add_turn = [&](const BuiltNode* own) {
    turns.emplace_back([own](Frame& frame) { own->take_turn(frame); });
  };
  for (const auto& [calls, postponed] : node.flow().joint_calls) {
    if (std::ranges::count(calls, node.index()) + std::ranges::count(postponed, node.index()) == 0)
      continue;
    if (node.index() != calls.back()) return;
    std::vector<const BuiltNode*> joined;
    std::ranges::transform(calls, std::back_inserter(joined), node_at);
    turns.emplace_back([joined](Frame& frame) { take_turns_jointly(joined, frame); });
    for (const int index : postponed) add_turn(node_at(index));
    return;
  }
  add_turn(&node);
}

}  // namespace

struct StepLane::Chain {
  explicit Chain(const std::vector<Turn>& turns) {
    arena.execute([&] {
      graph.emplace();
      for (const Turn& turn : turns) {
        links.emplace_back(*graph, [this, &turn](tbb::flow::continue_msg) { take(turn); });
        if (links.size() > 1) tbb::flow::make_edge(links[links.size() - 2], links.back());
      }
    });
  }

  // An exception that reached TBB would cancel the graph, and any graph that it runs inside.
  void take(const Turn& turn) {
    try {
      if (!failure) turn(*frame);
    } catch (...) {
      failure = std::current_exception();
    }
  }

  void run(Frame& step) {
    frame = &step;
    arena.execute([this] {
      links.front().try_put({});
      graph->wait_for_all();
    });
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }

  Frame* frame = nullptr;
  std::exception_ptr failure;
  tbb::task_arena arena{1, 1};
  std::optional<tbb::flow::graph> graph;
  std::deque<tbb::flow::continue_node<tbb::flow::continue_msg>> links;
};

StepLane::StepLane(std::span<const BuiltNode> nodes, bool serial) {
  while (!nodes.empty()) {
    const BuiltNode& node = nodes.front();
    nodes = nodes.subspan(1);
    add_turns_at(node, turns_);
    const std::vector<GraphLoop>& loops = node.flow().loops;
    const auto loop = std::ranges::find(loops, node.index(), &GraphLoop::counter);
    if (loop == loops.end()) continue;
    const auto body = std::make_shared<StepLane>(nodes.first(loop->end - loop->first), serial);
    nodes = nodes.subspan(loop->end - loop->first);
    turns_.emplace_back([loop, body](Frame& frame) { run_loop(*loop, *body, frame); });
  }
  if (!serial && !turns_.empty()) chain_ = std::make_unique<Chain>(turns_);
}

StepLane::~StepLane() = default;

void StepLane::run(Frame& frame) {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  if (chain_) {
    chain_->run(frame);
  } else {
    for (const Turn& turn : turns_) turn(frame);
  }
}

}  // namespace flowrun
