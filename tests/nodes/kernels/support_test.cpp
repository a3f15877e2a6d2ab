#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "core/diagnostic.h"
#include "nodes/kernels/eligible.h"
#include "runtime/parallel.h"
#include "tests/nodes/kernels/each_instruction_set.h"

namespace flowrun::test {
namespace {

using kernels::InstructionSet;

TEST(InstructionSets, AreChosenByNameAndTheWidestIsTheDefault) {
  const std::vector<InstructionSet> sets = kernels::available_instruction_sets();
  for (const InstructionSet set : sets) {
    EXPECT_EQ(kernels::choose_instruction_set(kernels::name_of(set)), set);
  }
  EXPECT_EQ(kernels::choose_instruction_set(""), sets.back());
  EXPECT_THAT([] { kernels::choose_instruction_set("sse"); },
              testing::ThrowsMessage<InputError>(testing::ContainsRegex("'sse'.*one of: aten")));
}

TEST(InstructionSets, KernelsTakeOnlyFloat32OnTheCpuWithoutAutocast) {
  const InstructionSet widest = kernels::available_instruction_sets().back();
  const kernels::ForcedInstructionSet on(widest);
  const at::Tensor floats = at::ones({2});
  EXPECT_EQ(kernels::eligible({floats, at::Tensor()}), widest != InstructionSet::aten);
  EXPECT_FALSE(kernels::eligible({floats, floats.to(at::kDouble)}));
  EXPECT_FALSE(kernels::eligible({at::empty({2}, at::kMeta)}));
  EXPECT_FALSE(kernels::eligible({at::ones({0})}));
  {
    const c10::impl::ForceDispatchKeyGuard restore;
    c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutocastCPU, false);
    EXPECT_FALSE(kernels::eligible({floats}));
  }
  const kernels::ForcedInstructionSet off(InstructionSet::aten);
  EXPECT_FALSE(kernels::eligible({floats}));
}

TEST(ParallelLoops, CoverEachIndexOnceInRangesNoShorterThanTheGrain) {
  const ThreadCount threads(3);
  for (const std::int64_t count : {0, 5, 21, 100}) {
    std::vector<int> visits(count);
    parallel_for(count, 10, [&](std::int64_t begin, std::int64_t end) {
      EXPECT_GE(end - begin, std::min<std::int64_t>(count, 10));
      for (; begin < end; ++begin) ++visits[begin];
    });
    EXPECT_THAT(visits, testing::Each(1));
  }
}

TEST(ParallelLoops, UseAsManyThreadsAsLibTorchAndDoNotNest) {
  const ThreadCount threads(3);
  ASSERT_EQ(worker_count(), 3);
  std::vector<int> workers(3);
  std::atomic<int> arrived = 0;
  parallel_tasks(3, [&](std::int64_t task, int worker) {
    workers[task] = worker;
    EXPECT_EQ(worker_count(), 1);
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  EXPECT_THAT(workers, testing::UnorderedElementsAre(0, 1, 2));
}

TEST(ParallelLoops, RethrowWhatATaskThrows) {
  const ThreadCount threads(2);
  const auto fail = [](std::int64_t task, int) {
    if (task == 5) throw std::range_error("task 5");
  };
  EXPECT_THROW(parallel_tasks(8, fail), std::range_error);
}

TEST(FlushSubnormals, ActsOnAllWorkersAndOnlyWhileItLives) {
  const ThreadCount threads(2);
  const auto subnormals = [tiny = at::full({1 << 18}, 1e-20F)] {
    return (tiny * tiny).view(at::kInt).count_nonzero().item<std::int64_t>();
  };
  {
    const FlushSubnormals flushing;
    EXPECT_EQ(subnormals(), 0);
  }
  EXPECT_EQ(subnormals(), 1 << 18);
}

}  // namespace
}  // namespace flowrun::test
