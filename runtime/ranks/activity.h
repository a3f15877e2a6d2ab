#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <string>

namespace flowrun {

/// What a rank is busy with, for the message when it dies or stalls. Any thread may use it.
class ActivityTracker {
 public:
  struct Report {
    std::string place;
    std::int64_t moves = 0;  ///< Stands still only while the step's thread does.
  };

  /// Names a data node's work on one item for as long as it lives.
  class ItemActivity {
   public:
    ItemActivity(ActivityTracker& activity, std::string place);
    ItemActivity(const ItemActivity&) = delete;
    ItemActivity& operator=(const ItemActivity&) = delete;
    ~ItemActivity();

   private:
    ActivityTracker* activity_;
    std::list<std::string>::iterator entry_;
  };

  /// For the step's thread. While it `waits_for_data`, the oldest item at work is named too.
  void enter(std::string place, bool waits_for_data = false);
  [[nodiscard]] Report report() const;

 private:
  mutable std::mutex mutex_;
  Report step_{.place = "its start-up"};
  bool waits_for_data_ = false;
  std::list<std::string> items_;
};

}  // namespace flowrun
