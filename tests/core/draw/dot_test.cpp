#include "core/draw/dot.h"

#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Drawing = GraphTest;

TEST_F(Drawing, ShowsLanesPortsAndConditions) {
  ASSERT_THAT(gan(), IsEmpty());
  const std::string dot = draw_dot(graph(), "train");
  EXPECT_THAT(dot, says("gan, preset demo", "data lane", "step lane", "background lane",
                        "when step &gt;= ", "every 100 steps",
                        R"("train.fake" -> "train.balanced" [style=solid, label=<audio → at>])",
                        R"("train.g_update" -> "train.average" [style=dotted, label=<needs>])"));
  EXPECT_THAT(dot, testing::Not(HasSubstr("valid.fake")));
  EXPECT_THAT(draw_dot(graph()), HasSubstr("valid.fake"));
}

TEST_F(Drawing, LeavesOutPrunedNodes) {
  ASSERT_THAT(gan({"train.d_backward.when=false"}), IsEmpty());
  EXPECT_THAT(draw_dot(graph()), testing::Not(HasSubstr("train.d_backward")));
}

TEST_F(Drawing, KeepsUsersTextAsText) {
  ASSERT_THAT(extend(R"(train.log.in.'<b>"\N&' = "l_t")"), IsEmpty());
  EXPECT_THAT(draw_dot(graph()), HasSubstr(R"(&lt;b&gt;&quot;\\N&amp;)"));
}

}  // namespace
}  // namespace flowrun::test
