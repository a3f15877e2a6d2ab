#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

constexpr auto audio_graph = R"toml(format = 1
[params]
seconds = 1.0
[model.codec]
type = "tied"
weights = "somewhere"
[flow.train]
[train.files]
type = "files"
path = "x"
[train.load]
type = "load"
in = "files"
seconds = "${seconds}"
[train.first]
type = "convert"
in = "load"
rate = 8000
[train.second]
type = "convert"
in = "first"
rate = 8000
[train.data]
type = "batch"
in = { audio = "0.5 * second", other = "first" }
size = 1
[train.fake]
type = "forward"
model = "codec"
in.audio = "data.audio"
[train.loss]
type = "compare"
in = { real = "data.other", fake = "fake.audio" }
[train.log]
type = "log"
in = "loss"
)toml";

class AudioCheck : public GraphTest {
 protected:
  /// Loads a file that extends `audio_graph` with the text, whose first line is line 3.
  Texts check(const std::string& text, const Texts& overrides = {}) {
    folder.write("parent.toml", audio_graph);
    return load("extends = 'parent.toml'\n" + text, overrides);
  }
};

TEST_F(AudioCheck, IsSilentWhenAllFits) { EXPECT_THAT(check(""), IsEmpty()); }

TEST_F(AudioCheck, BlamesARateWhereTheUserWroteIt) {
  EXPECT_THAT(
      check("[model.codec]\nrate = 16000"),
      ElementsAre(says("graph.toml:4:8: error", "16000 Hz", "gets 8000 Hz", "parent.toml:22:8")));
  EXPECT_THAT(check("[train.first]\nrate = 4000\n[train.second]\nrate = 4000"),
              ElementsAre(says("graph.toml:6:8: error", "model.codec.rate = 4000")));
  EXPECT_THAT(
      check("[train.first]\nrate = 4000\n[train.second]\nrate = 4000", {"model.codec.rate=2000"}),
      ElementsAre(HasSubstr("command line:1:18: error")));
}

TEST_F(AudioCheck, FindsTwoRatesInALossOrInArithmetic) {
  EXPECT_THAT(
      check("[train.first]\nrate = 4000"),
      ElementsAre(says("graph.toml:4:8: error", "train.loss: it combines", "4000", "8000")));
  EXPECT_THAT(check("[train.first]\nrate = 4000\n[train.data]\nin.other = 'second - first'"),
              ElementsAre(HasSubstr("train.data: it combines")));
}

TEST_F(AudioCheck, KnowsOnlyWhatHoldsWhetherOrNotANodeIsSkipped) {
  const std::string skippable = "[train.second]\nrate = 4000\notherwise = 'first'\nwhen = ";
  EXPECT_THAT(check(skippable + "'random() < 0.5'"), IsEmpty());
  EXPECT_THAT(check(skippable + "false"), IsEmpty());
  EXPECT_THAT(check("[train.first]\nrate = 4000\n" + skippable + "'random() < 0.5'"),
              ElementsAre(HasSubstr("gets 4000 Hz")));
}

TEST_F(AudioCheck, WarnsOfACropOffTheHopAndRefusesOneTooShort) {
  EXPECT_THAT(
      check("[params]\nseconds = 0.125"),
      ElementsAre(says("graph.toml:4:11: warning", "1000 samples", "hop of 80", "0.12 or 0.13 s")));
  EXPECT_THAT(check("", {"seconds=0.01"}),
              ElementsAre(says("command line:1:9: error", "at least 160", "0.02 s")));
}

TEST_F(AudioCheck, ReportsBesideOtherMistakes) {
  EXPECT_THAT(check("[model.codec]\nrate = 16000\n[train.log]\nevry = 2"),
              ElementsAre(HasSubstr("16000 Hz"), HasSubstr("'every'")));
}

}  // namespace
}  // namespace flowrun::test
