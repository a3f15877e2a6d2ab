#include "runtime/exec/epochs.h"

#include <algorithm>

namespace flowrun {

std::int64_t Epochs::end_from(std::int64_t slot) const {
  if (slot >= items_) return slot;
  const std::int64_t left_over = (items_ - slot) % batch_size_;
  if (left_over == 0 || remainder_ == Batcher::Remainder::keep) return items_;
  return items_ - left_over + (remainder_ == Batcher::Remainder::fill ? batch_size_ : 0);
}

std::int64_t Epochs::steps_from(std::int64_t slot) const {
  return (end_from(slot) - slot + batch_size_ - 1) / batch_size_;
}

DataPosition Epochs::position_of(std::int64_t step) const {
  const std::int64_t taken = step - from_.step;
  const std::int64_t beyond = taken - steps_from(from_.slot);
  if (beyond < 0) return {step, from_.epoch, from_.slot + (taken * batch_size_), from_.first_index};
  const std::int64_t epochs = 1 + (beyond / steps());
  return {step, from_.epoch + epochs, beyond % steps() * batch_size_,
          from_.first_index + (epochs * end_from(0))};
}

std::vector<Item> Epochs::items_of(std::int64_t step) const {
  const DataPosition first = position_of(step);
  const std::int64_t end = std::min(first.slot + batch_size_, end_from(first.slot));
  std::vector<Item> items;
  for (std::int64_t slot = first.slot; slot < end; ++slot)
    items.push_back({.index = first.first_index + slot, .epoch = first.epoch, .slot = slot});
  return items;
}

}  // namespace flowrun
