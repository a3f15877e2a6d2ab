#include "runtime/exec/built_flow.h"

#include <fmt/format.h>

#include <algorithm>

namespace flowrun {

BuiltFlow::BuiltFlow(const GraphFlow& flow, Session& session) : declared_(&flow) {
  nodes_.reserve(flow.nodes.size());
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    nodes_.emplace_back(flow, index, session);
  }
  if (flow.batch >= 0 && !flow.nodes[flow.batch].pruned) divide_data();
}

void BuiltFlow::divide_data() {
  source_ = dynamic_cast<const Source*>(nodes_.front().behaviour());
  const auto* batcher = dynamic_cast<const Batcher*>(nodes_[declared_->batch].behaviour());
  if (source_ == nullptr || batcher == nullptr) {
    throw std::logic_error("a data lane must start with a Source and end with a Batcher");
  }
  batch_size_ = batcher->size();
  padding_ = batcher->padding();
  slots_ = source_->size();
  const std::int64_t left_over = slots_ % batch_size_;
  if (batcher->remainder() == Batcher::Remainder::drop) slots_ -= left_over;
  if (batcher->remainder() == Batcher::Remainder::fill && left_over > 0) {
    slots_ += batch_size_ - left_over;
  }
  if (slots_ == 0) {
    throw InputError(fmt::format(
        "{}: flow '{}' has {} items, too few for one batch of {}; use a smaller batch or more data",
        declared_->nodes[declared_->batch].where.str(), declared_->name, source_->size(),
        batch_size_));
  }
}

std::vector<Item> BuiltFlow::items_of(std::int64_t step) const {
  const std::int64_t epoch = step / epoch_steps();
  const std::int64_t first = step % epoch_steps() * batch_size_;
  std::vector<Item> items;
  for (std::int64_t slot = first; slot < std::min(first + batch_size_, slots_); ++slot) {
    items.push_back({.index = (epoch * slots_) + slot, .epoch = epoch, .slot = slot});
  }
  return items;
}

}  // namespace flowrun
