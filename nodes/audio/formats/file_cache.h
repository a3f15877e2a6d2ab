#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "nodes/io/input_file.h"

namespace flowrun {

/// Remembers what was costly to learn about files, and forgets the oldest first. A result must
/// depend on the file alone, so that remembering changes nothing but the time taken.
template <class Facts>
class FileCache {
 public:
  /// `Facts::cost()` counts in the same unit as `budget`.
  explicit FileCache(std::size_t budget) : budget_(budget) {}

  template <class Learn>
  std::shared_ptr<const Facts> get(const InputFile::Identity& file, const Learn& learn) {
    std::unique_lock lock(mutex_);
    if (const auto found = facts_.find(file); found != facts_.end()) return found->second;
    lock.unlock();
    auto facts = std::make_shared<const Facts>(learn());
    lock.lock();
    if (facts_.emplace(file, facts).second) {
      order_.push_back(file);
      used_ += facts->cost();
    }
    while (used_ > budget_ && order_.size() > 1) {
      used_ -= facts_.extract(order_.front()).mapped()->cost();
      order_.pop_front();
    }
    return facts;
  }

 private:
  std::size_t budget_;
  std::size_t used_ = 0;
  std::mutex mutex_;
  std::map<InputFile::Identity, std::shared_ptr<const Facts>> facts_;
  std::deque<InputFile::Identity> order_;
};

}  // namespace flowrun
