#include "nodes/batch/stack.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "core/diagnostic.h"

namespace flowrun::test {
namespace {

TEST(StackItems, PadsAudioAndRecordsItsLengths) {
  const Value batch = stack_items(
      {{at::ones({1, 2}), {.rate = 8000}}, {at::ones({1, 3}), {.rate = 8000, .lengths = {1}}}}, -1,
      "audio");
  EXPECT_TRUE(batch.tensor().equal(at::tensor({1.F, 1.F, -1.F, 1.F, -1.F, -1.F}).view({2, 1, 3})));
  EXPECT_THAT(batch.audio().lengths, testing::ElementsAre(2, 1));
  EXPECT_TRUE(
      stack_items({{at::ones({1, 2}), {.rate = 8000}}}, 0, "audio").audio().lengths.empty());
}

TEST(StackItems, NumbersBecomeATensorAndTextsAList) {
  EXPECT_EQ(stack_items({1, 2}, 0, "x").tensor().scalar_type(), at::kLong);
  EXPECT_TRUE(stack_items({1, 2.5}, 0, "x").tensor().equal(at::tensor({1.F, 2.5F})));
  EXPECT_EQ(stack_items({"a", "b"}, 0, "x").list().at(1).text(), "b");
}

TEST(StackItems, MisfitsSayWhatToAdd) {
  const auto fails = [](const Value& other, const std::string& advice) {
    const Value first(at::ones({1, 2}), {.rate = 8000});
    EXPECT_THAT([&] { stack_items(Value::List({first, other}), 0, "audio"); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(advice)));
  };
  fails({at::ones({1, 2}), {.rate = 16'000}}, "`resample`");
  fails({at::ones({2, 2}), {.rate = 8000}}, "`mix_channels`");
  fails("text", "one kind");
}

}  // namespace
}  // namespace flowrun::test
