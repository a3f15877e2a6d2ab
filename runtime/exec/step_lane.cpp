#include "runtime/exec/step_lane.h"

#include <c10/core/AutogradState.h>
#include <tbb/flow_graph.h>
#include <tbb/task_arena.h>

#include <deque>
#include <optional>

namespace flowrun {

struct StepLane::Chain {
  explicit Chain(std::span<const BuiltNode> nodes) {
    arena.execute([&] {
      graph.emplace();
      for (const BuiltNode& node : nodes) {
        links.emplace_back(*graph, [this, &node](tbb::flow::continue_msg) { take_turn(node); });
        if (links.size() > 1) tbb::flow::make_edge(links[links.size() - 2], links.back());
      }
    });
  }

  // An exception that reached TBB would cancel the graph, and any graph that it runs inside.
  void take_turn(const BuiltNode& node) {
    try {
      if (!failure) node.take_turn(*frame);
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

StepLane::StepLane(std::span<const BuiltNode> nodes, bool serial)
    : nodes_(nodes), chain_(serial || nodes.empty() ? nullptr : std::make_unique<Chain>(nodes)) {}

StepLane::~StepLane() = default;

void StepLane::run(Frame& frame) {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  if (chain_) {
    chain_->run(frame);
  } else {
    for (const BuiltNode& node : nodes_) node.take_turn(frame);
  }
}

}  // namespace flowrun
