#pragma once

#include <ATen/Parallel.h>
#include <gtest/gtest.h>

#include <string>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::test {

/// A fixture whose tests run once for each instruction set that this CPU has, ATen included.
class EachInstructionSet : public testing::TestWithParam<kernels::InstructionSet> {
  kernels::ForcedInstructionSet forced_{GetParam()};
};

/// Sets LibTorch's thread count while it lives.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { at::set_num_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { at::set_num_threads(before_); }

 private:
  int before_ = at::get_num_threads();
};

}  // namespace flowrun::test

#define RUN_ON_EACH_INSTRUCTION_SET(suite)                                      \
  INSTANTIATE_TEST_SUITE_P(                                                     \
      Kernels, suite, testing::ValuesIn(kernels::available_instruction_sets()), \
      [](const auto& test) { return std::string(kernels::name_of(test.param)); })
