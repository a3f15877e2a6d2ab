#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <cmath>

#include "nodes/image/pictures.h"
#include "nodes/monitor/binning.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Binning, GivesWholeNumbersABinEach) {
  const Histogram histogram = bin_values(at::tensor({3, 5, 5}), 64);
  EXPECT_THAT(histogram.edges, ElementsAre(2.5, 3.5, 4.5, 5.5));
  EXPECT_THAT(histogram.counts, ElementsAre(1, 0, 2));
  EXPECT_EQ(bin_values(at::tensor({0, 1'000'000}), 64).counts.size(), 64);
}

TEST(Binning, LeavesOutWhatIsNotFinite) {
  const Histogram histogram = bin_values(at::tensor({0.F, 0.4F, NAN, 1.F, INFINITY}), 2);
  EXPECT_THAT(histogram.edges, ElementsAre(0, 0.5, 1));
  EXPECT_THAT(histogram.counts, ElementsAre(2, 1));
  EXPECT_THAT(bin_values(at::full({2}, NAN), 2).counts, ElementsAre(0));
  EXPECT_THAT(bin_values(at::full({2}, 0.25), 2).counts, ElementsAre(2));
}

TEST(Pictures, AreBoundedAndTakeAnyAudio) {
  const Picture wide = draw_picture(at::rand({3, 2, 5000}), Palette::heat);
  EXPECT_EQ(std::pair(wide.height, wide.width), std::pair(2L, 1024L));
  for (const std::int64_t rate : {1, 8000, 384'000}) {
    EXPECT_EQ(draw_spectrogram(at::full({2, 1}, NAN), rate).height, 128) << rate;
  }
}

TEST(ShowingNodes, NameTheirMistakesBeforeTheFirstStep) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"type = 'histogram'", "it has nothing to show"},
      {"type = 'histogram'\nin.y = 'y'\nby = 2", "by = 2 names no dimension of 'y', which has 2"},
      {"type = 'image'\nin.y = 'y'\nrange = [1, 0]", "is no rising pair"},
      {"type = 'image'\nin.loss = 'loss'", "'loss' must be real numbers [height, width]"}};
  for (const auto& [node, message] : cases) {
    TempFolder folder;
    const Outcome outcome =
        run_graph_text(folder, small_graph + "[train.show]\nevery = 99\n" += node);
    EXPECT_EQ(outcome.status, 2) << node;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(ShowingNodes, CanJoinARunAndChangeNothingInIt) {
  const std::string watched = small_graph + R"toml(
[train.spread]
type  = "histogram"
model = "m"
in.y  = "y"
[train.look]
type = "image"
in.y = "y"
)toml";
  TempFolder plain;
  TempFolder joined;
  ASSERT_EQ(run_graph_text(plain, small_graph).status, 0);
  ASSERT_EQ(run_graph_text(joined, small_graph, {.settings = {.stop_at = 3}}).status, 0);
  const Outcome outcome = run_graph_text(joined, watched);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(latest_checkpoint_files(joined / "run").at("m.safetensors"),
            latest_checkpoint_files(plain / "run").at("m.safetensors"));
}

}  // namespace
}  // namespace flowrun::test
