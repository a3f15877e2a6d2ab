#include "runtime/host/block_heap.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/random.h"

namespace flowrun::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

TEST(BlockHeap, TakesTheSmallestGapAndJoinsNeighbors) {
  BlockHeap heap(4 * mebibyte);
  std::vector<void*> blocks;
  for (const std::size_t size : {640, 640, 640, 64, 128, 64}) blocks.push_back(heap.take(size));
  for (const int index : {0, 2, 1, 4}) heap.give_back(blocks[index]);
  EXPECT_EQ(heap.take(100), blocks[4]);
  EXPECT_EQ(heap.take(1920), blocks[0]);
}

TEST(BlockHeap, RefusesWhatDoesNotFit) {
  BlockHeap heap(4 * mebibyte);
  void* const block = heap.take(3 * mebibyte);
  EXPECT_TRUE(heap.owns(block));
  EXPECT_FALSE(heap.owns(&heap));
  EXPECT_FALSE(heap.owns(nullptr));
  EXPECT_EQ(heap.take(2 * mebibyte), nullptr);
  EXPECT_EQ(heap.take(SIZE_MAX), nullptr);
  EXPECT_EQ(BlockHeap(0).take(1), nullptr);
  EXPECT_EQ(BlockHeap(SIZE_MAX / 2).take(1), nullptr);
}

TEST(BlockHeap, KeepsBlocksApartAndStaysSmallUnderVaryingSizes) {
  constexpr std::int64_t slots = 64;
  constexpr std::int64_t largest = 256 << 10;
  BlockHeap heap(256 * mebibyte);
  Random random(1);
  std::vector<std::span<char>> live(slots);
  for (int round = 0; round < 50'000; ++round) {
    const auto slot = static_cast<char>(random.below(slots));
    std::span<char>& block = live[slot];
    if (!block.empty()) {
      ASSERT_TRUE(block.front() == slot && block.back() == slot);
      heap.give_back(block.data());
    }
    const std::size_t size = 1 + random.below(largest);
    block = {static_cast<char*>(heap.take(size)), size};
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block.data()) % BlockHeap::alignment, 0U);
    block.front() = block.back() = slot;
  }
  EXPECT_LE(heap.footprint(), static_cast<std::size_t>(slots * largest));
  for (const std::span<char> block : live) heap.give_back(block.data());
  EXPECT_NE(heap.take(256 * mebibyte), nullptr);
}

}  // namespace
}  // namespace flowrun::test
