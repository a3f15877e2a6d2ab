#include "runtime/undo.h"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace flowrun::test {
namespace {

TEST(UndoLog, CopiesNothingThatStaysAsItWas) {
  const Tensor tensor = at::ones({8});
  const void* const data = tensor.const_data_ptr();
  UndoLog log;
  log.remember(tensor, 0, /*lasting=*/false);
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
      log.remember(tensor, call, /*lasting=*/false);
    view.add_(1);
    pointed.data_ptr<float>()[3] += 1;
    memory[3] += 1;
  }
  log.undo();
  for (const Tensor& tensor : {viewed, view, pointed, foreign})
    EXPECT_TRUE(tensor.eq(1).all().item<bool>());
}

}  // namespace
}  // namespace flowrun::test
