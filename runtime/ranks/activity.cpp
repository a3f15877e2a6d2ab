#include "runtime/ranks/activity.h"

namespace flowrun {

ActivityTracker::ItemActivity::ItemActivity(ActivityTracker& activity, std::string place)
    : activity_(&activity) {
  const std::scoped_lock lock(activity.mutex_);
  entry_ = activity.items_.insert(activity.items_.end(), std::move(place));
}

ActivityTracker::ItemActivity::~ItemActivity() {
  const std::scoped_lock lock(activity_->mutex_);
  activity_->items_.erase(entry_);
}

void ActivityTracker::enter(std::string place, bool waits_for_data) {
  const std::scoped_lock lock(mutex_);
  step_ = {std::move(place), step_.moves + 1};
  waits_for_data_ = waits_for_data;
}

ActivityTracker::Report ActivityTracker::report() const {
  const std::scoped_lock lock(mutex_);
  Report report = step_;
  if (waits_for_data_ && !items_.empty()) report.place += ", waiting for " + items_.front();
  return report;
}

}  // namespace flowrun
