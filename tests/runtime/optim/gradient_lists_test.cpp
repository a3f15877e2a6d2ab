#include "runtime/optim/gradient_lists.h"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace flowrun {
namespace {

TEST(GradientLists, ChangeInPlaceWhatNothingElseHolds) {
  std::vector<Tensor> gradients = {at::full({3}, 8.0), Tensor()};
  const void* const memory = gradients[0].data_ptr();
  gradients = multiplied(divided(std::move(gradients), 2), at::full({}, 0.5));
  add_gradients(gradients, {at::ones({3}), at::ones({2})});
  EXPECT_EQ(gradients[0].data_ptr(), memory);
  EXPECT_TRUE(gradients[0].equal(at::full({3}, 3.0)));
  EXPECT_TRUE(gradients[1].equal(at::ones({2})));
}

TEST(GradientLists, LeaveSharedGradientsAlone) {
  const Tensor held = at::ones({4});
  const auto shared = [&] {
    const Tensor twice = at::ones({2});
    return std::vector{twice, twice, held.narrow(0, 0, 2), at::ones({1}).expand({2}).detach()};
  };
  for (const Tensor& half : divided(shared(), 2)) EXPECT_TRUE(half.equal(at::full({2}, 0.5)));
  std::vector<Tensor> sums = shared();
  add_gradients(sums, shared());
  for (const Tensor& sum : sums) EXPECT_TRUE(sum.equal(at::full({2}, 2.0)));
  EXPECT_TRUE(held.equal(at::ones({4})));
}

}  // namespace
}  // namespace flowrun
