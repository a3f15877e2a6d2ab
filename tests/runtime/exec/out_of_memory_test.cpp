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

std::string advice_for(const std::string& loss, const std::string& size) {
  TempFolder folder;
  return run_graph_text(
             folder, small_graph,
             {.overrides = {"train.loss.in=" + loss + " + mean(zeros([100000000, 100000000]))",
                            "train.data.size=" + size}})
      .err;
}

TEST(OutOfMemory, AdvisesAccumulatingOnlyWhereItGivesTheSameUpdate) {
  using testing::HasSubstr;
  EXPECT_THAT(advice_for("sum(y) / data.size", "3"),
              HasSubstr("Try train.data.size=1 optimizer.o.accumulate=3"));
  EXPECT_THAT(advice_for("mean(chunk(y, 2, 0))", "6"),
              HasSubstr("Try train.data.size=2 optimizer.o.accumulate=3"));
  EXPECT_THAT(advice_for("sum(y)", "4"), HasSubstr("Try more ranks"));
}

}  // namespace
}  // namespace flowrun::test
