#include "runtime/host/block_heap.h"

#include <sys/mman.h>

#include <cstdint>
#include <iterator>

namespace flowrun {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

std::size_t next_multiple(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

BlockHeap::BlockHeap(std::size_t capacity) {
  const std::size_t reserved = next_multiple(capacity, huge_page_bytes) + huge_page_bytes;
  void* const range = ::mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return;
  const auto address = reinterpret_cast<std::uintptr_t>(range);
  const std::size_t skipped = next_multiple(address, huge_page_bytes) - address;
  if (skipped > 0) ::munmap(range, skipped);
  base_ = static_cast<std::byte*>(range) + skipped;
  capacity_ = reserved - huge_page_bytes;
  ::munmap(base_ + capacity_, huge_page_bytes - skipped);
  ::madvise(base_, capacity_, MADV_HUGEPAGE);
}

BlockHeap::~BlockHeap() {
  if (base_ != nullptr) ::munmap(base_, capacity_);
}

void* BlockHeap::take(std::size_t bytes) {
  if (bytes == 0 || bytes > capacity_) return nullptr;
  const std::size_t size = next_multiple(bytes, alignment);
  const std::scoped_lock lock(mutex_);
  std::size_t offset = top_;
  if (const auto fit = gaps_by_size_.lower_bound({size, 0}); fit != gaps_by_size_.end()) {
    offset = fit->second;
    const std::size_t spare = remove_gap(offset) - size;
    if (spare > 0) add_gap(offset + size, spare);
  } else if (!extend_to(top_ + size)) {
    return nullptr;
  }
  blocks_.emplace(offset, size);
  return base_ + offset;
}

void BlockHeap::give_back(void* block) {
  const std::scoped_lock lock(mutex_);
  std::size_t begin = static_cast<std::byte*>(block) - base_;
  std::size_t end = begin + blocks_.extract(begin).mapped();
  if (gaps_.contains(end)) end += remove_gap(end);
  if (const auto after = gaps_.lower_bound(begin); after != gaps_.begin()) {
    const auto [offset, size] = *std::prev(after);
    if (offset + size == begin) begin -= remove_gap(offset);
  }
  if (end == top_) {
    top_ = begin;
  } else {
    add_gap(begin, end - begin);
  }
}

bool BlockHeap::owns(const void* block) const {
  return reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(base_) <
         capacity_;
}

std::size_t BlockHeap::footprint() const {
  const std::scoped_lock lock(mutex_);
  return footprint_;
}

bool BlockHeap::extend_to(std::size_t end) {
  if (end > capacity_) return false;
  if (end > footprint_) {
    const std::size_t more = next_multiple(end, huge_page_bytes) - footprint_;
    if (::mprotect(base_ + footprint_, more, PROT_READ | PROT_WRITE) != 0) return false;
    footprint_ += more;
  }
  top_ = end;
  return true;
}

std::size_t BlockHeap::remove_gap(std::size_t offset) {
  const std::size_t size = gaps_.extract(offset).mapped();
  gaps_by_size_.erase({size, offset});
  return size;
}

void BlockHeap::add_gap(std::size_t offset, std::size_t size) {
  gaps_.emplace(offset, size);
  gaps_by_size_.emplace(size, offset);
}

}  // namespace flowrun
