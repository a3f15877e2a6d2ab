#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace flowrun {

/// Hands out large blocks from one range of addresses, on huge pages where the system has them.
/// It takes the smallest gap that fits, joins gaps that touch, and never returns a page, so a loop
/// that repeats its requests soon stops faulting. Any thread may call it.
class BlockHeap {
 public:
  static constexpr std::size_t alignment = 64;

  /// Reserves addresses, not memory. If the system refuses them, every request fails.
  explicit BlockHeap(std::size_t capacity);
  BlockHeap(const BlockHeap&) = delete;
  BlockHeap& operator=(const BlockHeap&) = delete;
  ~BlockHeap();

  /// Null when there is no room.
  [[nodiscard]] void* take(std::size_t bytes);
  void give_back(void* block);
  [[nodiscard]] bool owns(const void* block) const;
  /// The bytes that it has asked the system for.
  [[nodiscard]] std::size_t footprint() const;

 private:
  bool extend_to(std::size_t end);
  /// Returns the gap's size.
  std::size_t remove_gap(std::size_t offset);
  void add_gap(std::size_t offset, std::size_t size);

  std::byte* base_ = nullptr;
  std::size_t capacity_ = 0;
  mutable std::mutex mutex_;
  std::size_t top_ = 0;  ///< All from here on is free, and is not listed as a gap.
  std::size_t footprint_ = 0;
  std::map<std::size_t, std::size_t> blocks_;  ///< Sizes by offset, as is `gaps_`.
  std::map<std::size_t, std::size_t> gaps_;
  std::set<std::pair<std::size_t, std::size_t>> gaps_by_size_;
};

}  // namespace flowrun
