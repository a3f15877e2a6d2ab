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
    Threads& threads = pass.session->threads();
    threads.in_data_arena([this] { build(); });
    // Enough batches to even out slow items and to give every worker something to do.
    const std::int64_t ahead = 3 + (threads.data() / flow.batch_size());
    for (std::int64_t i = 0; i < ahead; ++i) begin_batch();
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    abandoned_ = true;
    graph_->wait_for_all();
  }

  Batch take(std::int64_t step) {
    std::unique_lock lock(mutex_);
    batch_ready_.wait(lock, [&] { return ready_.contains(step); });
    Batch batch = std::move(ready_.extract(step).mapped());
    lock.unlock();
    under_way_.pop_front();
    begin_batch();
    return batch;
  }

 private:
  void build() {
    graph_.emplace();
    for (int node = 0; node < flow_->declared().batch; ++node) {
      item_nodes_.emplace_back(*graph_, tbb::flow::unlimited, [this, node](ItemWork* item) {
        if (!abandoned_) item->run_node(node);
        return item;
      });
      if (node > 0) tbb::flow::make_edge(item_nodes_[node - 1], item_nodes_[node]);
    }
    batch_node_.emplace(*graph_, tbb::flow::unlimited, [this](ItemWork* item) { gather(*item); });
    tbb::flow::make_edge(item_nodes_.back(), *batch_node_);
  }

  void gather(ItemWork& item) {
    if (abandoned_) return;
    if (item.needs_another_round()) {
      item_nodes_.front().try_put(&item);
    } else if (BatchWork& work = item.batch(); work.item_done()) {
      Batch batch = work.join();
      const std::scoped_lock lock(mutex_);
      ready_.emplace(work.step(), std::move(batch));
      batch_ready_.notify_one();
    }
  }

  void begin_batch() {
    const bool endless = !pass_->steps || pass_->session->mode() == Session::Mode::benchmark;
    if (!endless && next_to_begin_ >= *pass_->steps) return;
    BatchWork& work = under_way_.emplace_back(*flow_, *pass_, next_to_begin_++);
    for (ItemWork& item : work.items()) item_nodes_.front().try_put(&item);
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
  std::deque<tbb::flow::function_node<ItemWork*, ItemWork*>> item_nodes_;
  std::optional<tbb::flow::function_node<ItemWork*>> batch_node_;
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
