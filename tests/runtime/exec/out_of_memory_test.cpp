#include <gmock/gmock.h>

#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

TEST(OutOfMemory, NamesTheNodeAndSettingsThatKeepTheUpdatesSize) {
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph,
                     {.overrides = {"train.loss.in=mean(y) + mean(zeros([100000000, 100000000]))",
                                    "train.data.size=8", "optimizer.o.accumulate=3"}});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("node 'train.loss'"));
  EXPECT_THAT(outcome.err,
              testing::HasSubstr("out of memory. Try train.data.size=4 optimizer.o.accumulate=6"));
}

}  // namespace
}  // namespace flowrun::test
