#include "core/draw/mermaid.h"

#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using MermaidDrawing = GraphTest;

TEST_F(MermaidDrawing, ShowsLanesPortsConditionsAndModels) {
  ASSERT_THAT(gan(), IsEmpty());
  const std::string drawn = draw_mermaid(graph());
  EXPECT_THAT(drawn, testing::StartsWith("flowchart TB\n"));
  EXPECT_THAT(
      drawn, says(R"(["data lane"])", R"(-->|"audio → at"|)", R"(-.->|"needs"|)", "every 100 steps",
                  R"([["<div><b>stft</b><br/>judge</div>"]])",
                  R"([("<div><b>codec_ema</b><br/>copy of codec</div>")])", R"({{"<div><b>g</b>)"));
  EXPECT_THAT(draw_mermaid(graph(), {.unfold_all = true}), HasSubstr("<b>stft/on_real</b>"));
}

TEST_F(MermaidDrawing, ShowsTimesWithALegend) {
  ASSERT_THAT(gan(), IsEmpty());
  EXPECT_THAT(draw_mermaid(graph(), {.seconds = {{"train.fake", 3}, {"train.l_t", 1}}}),
              says("3 s, 75.0#37;", "fill:#fc8452", "30#37; or more"));
}

TEST_F(MermaidDrawing, KeepsUsersTextAsText) {
  ASSERT_THAT(load(R"toml(
flow.train = {}
train.end = { type = "expr", in = "step" }
[train.style]
type = "log"
in.'"]<b>&#1;`\' = "end"
in.'direction LR' = "end"
in.'- _x_ %%$$' = "end"
)toml"),
              IsEmpty());
  EXPECT_THAT(draw_mermaid(graph()),
              says(R"(n2("<div><b>end</b>)", "#34;#93;#60;b#62;#38;#35;1#59;#96;#92;",
                   "direction#32;LR", "#45; #95;x#95; #37;#37;#36;#8288;#36;#8288;"));
}

}  // namespace
}  // namespace flowrun::test
