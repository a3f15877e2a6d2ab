#include <gmock/gmock.h>

#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

Outcome run_requiring(const std::string& keys, const std::string& above = "") {
  TempFolder folder;
  return run_graph_text(
      folder,
      small_graph + above + "[train.check]\ntype = 'require'\nmessage = 'too few'\n" + keys);
}

TEST(Require, IsJudgedOnlyInTheStepsThatReachIt) {
  EXPECT_EQ(run_requiring("when = 'step >= 4'\nin = 'updates.o >= 3'").status, 0);
  EXPECT_EQ(run_requiring("every = 3\nin = 'step >= 2'").status, 0);
  const std::string late = "[train.late]\ntype = 'expr'\nwhen = 'step >= 4'\nin = 'step'\n";
  EXPECT_EQ(run_requiring("in = 'late >= 4'", late).status, 0);
  EXPECT_EQ(run_requiring("needs = 'late'\nin = 'step >= 4'", late).status, 0);
  EXPECT_THAT(run_requiring("when = 'step >= 4'\nin = 'updates.o >= 30'").err,
              testing::HasSubstr("in step 5: too few"));
}

TEST(Require, StopsTheRehearsalWhenNoConditionIsInvolved) {
  EXPECT_THAT(run_requiring("in = 'data.size > 2'").err,
              testing::HasSubstr("in the rehearsal: too few"));
}

}  // namespace
}  // namespace flowrun::test
