#include "runtime/exec/data_lane.h"

#include <tbb/flow_graph.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/exec/session.h"

namespace flowrun {

class DataLane::Workers {
 public:
  Workers(const BuiltFlow& flow, const Pass& pass, std::int64_t first_step)
      : flow_(&flow), pass_(&pass), next_to_begin_(first_step) {
    pass.session->threads().in_data_arena([this] { build(); });
    begin_batches();
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    abandoned_ = true;
    graph_->wait_for_all();
  }

  Batch take(std::int64_t step) {
    std::unique_lock lock(mutex_);
    // A rank that has run out of files has steps without items.
    if (under_way_.front().items().empty()) ready_.try_emplace(step);
    batch_ready_.wait(lock, [&] { return ready_.contains(step); });
    Batch batch = std::move(ready_.extract(step).mapped());
    lock.unlock();
    under_way_.pop_front();
    begin_batches();
    return batch;
  }

 private:
  /// Where items enter and leave some consecutive nodes.
  struct Stage {
    tbb::flow::receiver<ItemWork*>* entry;
    tbb::flow::sender<ItemWork*>* exit;
  };
  using Reading = tbb::flow::async_node<ItemWork*, ItemWork*>;

  template <class Node, class... Arguments>
  Node& add(Arguments&&... arguments) {
    auto node = std::make_unique<Node>(*graph_, std::forward<Arguments>(arguments)...);
    Node& added = *node;
    nodes_.push_back(std::move(node));
    return added;
  }

  void run_nodes(ItemWork& item, int first, int end) const {
    for (int node = first; node < end && !abandoned_; ++node) item.run_node(node);
  }

  Stage computing_stage(int first, int end, std::size_t concurrency) {
    auto& node =
        add<tbb::flow::function_node<ItemWork*, ItemWork*>>(concurrency, [=, this](ItemWork* item) {
          run_nodes(*item, first, end);
          return item;
        });
    return {&node, &node};
  }

  /// It hands its items to the readers, so that no worker waits for a file.
  Stage reading_stage(int first, int end, std::size_t concurrency) {
    auto& node = add<Reading>(tbb::flow::unlimited,
                              [=, this](ItemWork* item, Reading::gateway_type& gateway) {
                                gateway.reserve_wait();
                                pass_->session->threads().readers().post([=, this, &gateway] {
                                  run_nodes(*item, first, end);
                                  gateway.try_put(item);
                                  gateway.release_wait();
                                });
                              });
    auto& done = tbb::flow::output_port<0>(node);
    if (concurrency == tbb::flow::unlimited) return {&node, &done};
    auto& queue = add<tbb::flow::queue_node<ItemWork*>>();
    auto& limiter = add<tbb::flow::limiter_node<ItemWork*>>(concurrency);
    auto& release =
        add<tbb::flow::function_node<ItemWork*>>(tbb::flow::unlimited, [](ItemWork*) {});
    tbb::flow::make_edge(queue, limiter);
    tbb::flow::make_edge(limiter, node);
    tbb::flow::make_edge(done, release);
    tbb::flow::make_edge(release, limiter.decrementer());
    return {&queue, &done};
  }

  void build() {
    graph_.emplace();
    const GraphFlow& flow = flow_->declared();
    const auto reads_freely = [&](int node) {
      return flow.nodes[node].spec->reads_files && flow.nodes[node].concurrency == 0;
    };
    tbb::flow::sender<ItemWork*>* last = nullptr;
    for (int first = 0, end = 1; first < flow.batch; first = end++) {
      // Neighbours that read share one trip to the readers.
      while (reads_freely(first) && end < flow.batch && reads_freely(end)) ++end;
      const GraphNode& node = flow.nodes[first];
      static_assert(tbb::flow::unlimited == 0);
      const Stage stage = node.spec->reads_files ? reading_stage(first, end, node.concurrency)
                                                 : computing_stage(first, end, node.concurrency);
      if (last != nullptr) tbb::flow::make_edge(*last, *stage.entry);
      if (entry_ == nullptr) entry_ = stage.entry;
      last = stage.exit;
    }
    tbb::flow::make_edge(
        *last, add<tbb::flow::function_node<ItemWork*>>(tbb::flow::unlimited,
                                                        [this](ItemWork* item) { gather(*item); }));
  }

  void gather(ItemWork& item) {
    if (abandoned_) return;
    if (item.needs_another_round()) {
      entry_->try_put(&item);
    } else if (BatchWork& work = item.batch(); work.item_done()) {
      Batch batch = work.join();
      const std::scoped_lock lock(mutex_);
      ready_.emplace(work.step(), std::move(batch));
      batch_ready_.notify_one();
    }
  }

  void begin_batches() {
    // Enough batches to even out slow items and to give every reader something to do.
    const std::int64_t ahead = flow_->declared().prefetch.value_or(
        3 + (pass_->session->threads().readers().width() / flow_->batch_size()));
    const bool endless = !pass_->steps || pass_->session->mode() == Session::Mode::benchmark;
    while (std::ssize(under_way_) < ahead && (endless || next_to_begin_ < *pass_->steps)) {
      BatchWork& work = under_way_.emplace_back(*flow_, *pass_, next_to_begin_++);
      for (ItemWork& item : work.items()) entry_->try_put(&item);
    }
  }

  const BuiltFlow* flow_;
  const Pass* pass_;
  std::int64_t next_to_begin_;
  std::deque<BatchWork> under_way_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::condition_variable batch_ready_;
  std::map<std::int64_t, Batch> ready_;

  std::optional<tbb::flow::graph> graph_;
  std::vector<std::unique_ptr<tbb::flow::graph_node>> nodes_;
  tbb::flow::receiver<ItemWork*>* entry_ = nullptr;
};

DataLane::DataLane(const BuiltFlow& flow, const Pass& pass, std::int64_t first_step, bool serial)
    : flow_(&flow),
      pass_(&pass),
      next_step_(first_step),
      workers_(serial ? nullptr : std::make_unique<Workers>(flow, pass, first_step)) {}

DataLane::~DataLane() = default;

Batch DataLane::take() {
  const std::int64_t step = next_step_++;
  return workers_ ? workers_->take(step) : BatchWork(*flow_, *pass_, step).run_serially();
}

}  // namespace flowrun
