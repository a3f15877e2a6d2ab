#include "runtime/exec/undo.h"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace flowrun::test {
namespace {

TEST(UndoLog, CopiesNothingThatStaysAsItWas) {
  const Tensor tensor = at::ones({8});
  const void* const data = tensor.const_data_ptr();
  UndoLog log;
  log.remember({tensor}, 0, /*lasting=*/false);
  log.keep({0});
  EXPECT_EQ(tensor.mutable_data_ptr(), data);
}

TEST(UndoLog, UndoesWritesThroughViewsPointersAndForeignMemory) {
  const Tensor viewed = at::ones({8});
  const Tensor view = viewed.slice(0, 2);
  const Tensor pointed = at::ones({8});
  std::vector<float> memory(8, 1);
  const Tensor foreign = at::from_blob(memory.data(), {8});
  UndoLog log;
  for (int call = 0; call < 2; ++call) {
    for (const Tensor& tensor : {viewed, pointed, foreign})
      log.remember({tensor}, call, /*lasting=*/false);
    view.add_(1);
    pointed.data_ptr<float>()[3] += 1;
    memory[3] += 1;
  }
  log.undo();
  for (const Tensor& tensor : {viewed, view, pointed, foreign})
    EXPECT_TRUE(tensor.eq(1).all().item<bool>());
}

TEST(UndoLog, LeavesATapeThroughBatchNormUsableUntilTheStepEnds) {
  const Tensor mean = at::zeros({1});
  const Tensor variance = at::ones({1});
  const Tensor bias = at::zeros({1}).requires_grad_(true);
  UndoLog log;
  log.remember({mean}, 0, /*lasting=*/false);
  const Tensor output =
      at::batch_norm(at::arange(4.0).view({4, 1}), at::ones({1}), bias, mean, variance,
                     /*training=*/true, 0.1, 1e-5, /*cudnn_enabled=*/false);
  log.undo();
  EXPECT_EQ(mean.item<double>(), 0);
  output.sum().backward();
  EXPECT_EQ(bias.grad().item<double>(), 4);
  const std::int64_t version = mean._version();
  log.settle();
  EXPECT_GT(mean._version(), version);
}

}  // namespace
}  // namespace flowrun::test
