#include "runtime/ranks/activity.h"

namespace flowrun {

Whereabouts::ItemTurn::ItemTurn(Whereabouts& whereabouts, std::string place)
    : whereabouts_(&whereabouts) {
  const std::scoped_lock lock(whereabouts.mutex_);
  entry_ = whereabouts.items_.insert(whereabouts.items_.end(), std::move(place));
}

Whereabouts::ItemTurn::~ItemTurn() {
  const std::scoped_lock lock(whereabouts_->mutex_);
  whereabouts_->items_.erase(entry_);
}

void Whereabouts::enter(std::string place, bool waits_for_data) {
  const std::scoped_lock lock(mutex_);
  step_ = {std::move(place), step_.moves + 1};
  waits_for_data_ = waits_for_data;
}

Whereabouts::Report Whereabouts::report() const {
  const std::scoped_lock lock(mutex_);
  Report report = step_;
  if (waits_for_data_ && !items_.empty()) report.place += ", waiting for " + items_.front();
  return report;
}

}  // namespace flowrun
