#include "runtime/exec/batch_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/exec/non_finite.h"
#include "runtime/exec/session.h"
#include "runtime/host/threads.h"

namespace flowrun {
namespace {

constexpr int io_tries = 4;
constexpr std::chrono::milliseconds first_io_pause{100};
constexpr int most_replacements = 1000;
constexpr std::size_t always_tolerated_bad_items = 2;

/// Rank r of R takes the items r, r + R and so on, or else stands in with the first.
std::vector<Item> own_items(const BuiltFlow& flow, std::int64_t step, const Ranks& ranks) {
  std::vector<Item> all = flow.items_of(step);
  if (flow.ranks_work_apart()) return all;
  std::vector<Item> own;
  for (std::int64_t i = ranks.rank(); i < std::ssize(all); i += ranks.size()) own.push_back(all[i]);
  return own.empty() ? std::vector{all.front()} : own;
}

}  // namespace

bool too_many_bad(const Source& source, std::size_t bad) {
  return bad > always_tolerated_bad_items &&
         static_cast<double>(bad) > source.bad_share_limit() * static_cast<double>(source.files());
}

ItemWork::ItemWork(BatchWork& batch, const Item& item)
    : batch_(&batch), frame_(*batch.pass_, batch.step_) {
  frame_.item = item;
}

void ItemWork::run_node(int node) {
  const BuiltNode& built = batch_->flow_->nodes()[node];
  frame_.session().profile().add_queueing(built.account(), ready_since_);
  retrying_io(built, [&] { built.take_turn(frame_); });
  ready_since_ = now();
}

void ItemWork::retrying_io(const BuiltNode& node, const std::function<void()>& work) {
  if (bad_ || error_) return;
  const SingleThreadGuard single_thread;
  try {
    for (int tries = 1;; ++tries) {
      try {
        work();
        return;
      } catch (const IoError&) {
        if (tries == io_tries) node.rethrow_named(frame_);
        const WaitingForFile waiting;
        std::this_thread::sleep_for(first_io_pause * tries * tries);
      }
    }
  } catch (const BadItem& bad) {
    bad_ = true;
    bad_items_.push_back({frame_.item->source, bad.what(), frame_.item->slot});
  } catch (...) {
    error_ = std::current_exception();
  }
}

void ItemWork::read_fields() {
  const GraphFlow& flow = batch_->flow_->declared();
  const BuiltNode& batcher = batch_->flow_->nodes()[flow.batch];
  fields_ = batcher.read_wires(frame_);
  const auto missing =
      std::ranges::find_if(fields_, [](const NamedValue& field) { return field.value.absent(); });
  if (missing == fields_.end()) return;

  // A node that its own condition turned off is the graph's doing, not the item's.
  for (int index = 0; index < flow.batch; ++index) {
    const GraphNode& node = flow.nodes[index];
    if (frame_.ran(index) || !node.otherwise.empty() || !(node.when || node.every)) continue;
    throw InputError(
        fmt::format("{} was skipped for {}, which leaves the batch without '{}'; give the node "
                    "an `otherwise`",
                    describe_node(flow, node), printable(frame_.item->source), missing->name));
  }
  throw BadItem(fmt::format("it has no value for '{}'", missing->name));
}

void ItemWork::trace_non_finite() {
  if (std::ranges::all_of(fields_, all_finite, &NamedValue::value)) return;
  for (int node = 0; node < batch_->flow_->declared().batch && !non_finite_; ++node) {
    const std::vector<Value>& outputs = frame_.values(node);
    if (!std::ranges::all_of(outputs, all_finite)) non_finite_ = {node, outputs};
  }
}

bool ItemWork::needs_another_round() {
  const BuiltFlow& flow = *batch_->flow_;
  retrying_io(flow.nodes()[flow.declared().batch], [this] {
    read_fields();
    trace_non_finite();
  });

  // A fresh frame frees the item's intermediate values.
  Frame done = std::exchange(frame_, Frame(*batch_->pass_, batch_->step_));
  frame_.item = std::move(done.item);
  if (!bad_) frame_.warnings = std::move(done.warnings);
  if (!bad_ || !batch_->pass_->training) return false;

  std::set<std::string_view> distinct;
  for (const BadItemRecord& record : bad_items_) distinct.insert(record.source);
  const Source& source = *flow.source();
  const bool all_bad = std::ssize(distinct) >= source.files();
  if (all_bad || too_many_bad(source, distinct.size()) ||
      frame_.item->attempt >= most_replacements) {
    // One file can be bad for some crops only, so a set that is all bad gets a few more tries.
    constexpr int tries_when_all_bad = 20;
    if (frame_.item->attempt >= tries_when_all_bad) return false;
  }
  ++frame_.item->attempt;
  bad_ = false;
  return true;
}

BatchWork::BatchWork(const BuiltFlow& flow, const Pass& pass, std::int64_t step)
    : BatchWork(flow, pass, step, own_items(flow, step, pass.session->ranks())) {}

BatchWork::BatchWork(const BuiltFlow& flow, const Pass& pass, std::int64_t step,
                     const std::vector<Item>& items)
    : flow_(&flow), pass_(&pass), step_(step) {
  for (const Item& item : items) items_.emplace_back(*this, item);
  unfinished_ = items_.size();
}

Batch BatchWork::join() {
  const int batcher = flow_->declared().batch;
  const std::vector<Wire>& wires = flow_->declared().nodes[batcher].wires;
  Batch batch;
  std::vector<Value::List> columns(wires.size());
  for (ItemWork& item : items_) {
    std::ranges::move(item.bad_items_, std::back_inserter(batch.bad_items));
    std::ranges::move(item.frame_.warnings, std::back_inserter(batch.warnings));
    batch.error = item.error_;
    // Training never goes on with a short batch; the step finds it empty and says why.
    if (batch.error || (item.bad_ && pass_->training)) {
      batch.sources.clear();
      return batch;
    }
    if (item.bad_) continue;
    if (!batch.non_finite) batch.non_finite = std::move(item.non_finite_);
    batch.sources.push_back(item.frame_.item->source);
    batch.slots.push_back(item.frame_.item->slot);
    if (!item.frame_.item->piece.whole()) batch.piece = item.frame_.item->piece;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      columns[i].push_back(std::move(item.fields_[i].value));
    }
  }
  if (batch.sources.empty()) return batch;

  try {
    if (!batch.piece.whole() && flow_->items_of(step_).size() > 1) {
      throw InputError(describe_node(flow_->declared(), flow_->declared().nodes[batcher]) +
                       " gets files piece by piece, so it needs size = 1");
    }
    const SingleThreadGuard single_thread;
    const Working working(pass_->session->profile(), flow_->nodes()[batcher].account(), step_);
    std::vector<NamedValue> inputs;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      inputs.push_back({wires[i].port, std::move(columns[i])});
    }
    Frame frame(*pass_, step_);
    frame.sources = batch.sources;
    flow_->nodes()[batcher].call(frame, std::move(inputs), /*due=*/true);
    batch.upload = Upload(frame.values(batcher), pass_->session->device());
  } catch (...) {
    batch.error = std::current_exception();
  }
  return batch;
}

Batch BatchWork::run_serially() {
  for (ItemWork& item : items_) {
    item.ready_since_ = now();
    do {
      for (int node = 0; node < flow_->declared().batch; ++node) item.run_node(node);
    } while (item.needs_another_round());
    if (item.error_ || (item.bad_ && pass_->training)) break;
  }
  return join();
}

}  // namespace flowrun
