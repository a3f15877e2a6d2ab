#include <gmock/gmock.h>

#include <atomic>
#include <set>

#include "runtime/files.h"
#include "runtime/store/skipped_file.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class BadItems : public testing::Test {
 protected:
  Outcome run(const std::set<int>& bad, RunSettings settings = {},
              std::vector<std::string> overrides = {"steps=12"}) {
    const auto refuse = [&](Call& call) {
      if (bad.contains(static_cast<int>(call.in("value").number())))
        throw BadItem("it is odd, \"very\"");
    };
    return run_graph_text(
        folder, graph,
        {.overrides = std::move(overrides), .settings = std::move(settings), .on_hook = refuse});
  }

  TempFolder folder;
  std::string graph =
      small_graph + probe(R"x(sum = "sum(data.x * 10 ** data.x)", size = "data.size")x");
};

TEST_F(BadItems, AreReplacedAlikeOnAnyThreadsAndAfterAPause) {
  const Outcome serial = run({1, 6}, {.out = folder / "serial", .serial = true});
  ASSERT_EQ(serial.status, 0) << serial.err;
  EXPECT_THAT(serial.numbers("size"), AllOf(testing::SizeIs(12), testing::Each(2)));

  std::vector<double> sums = run({1, 6}, {.data_threads = 5, .stop_at = 5}).numbers("sum");
  const Outcome rest = run({1, 6}, {.data_threads = 2});
  std::ranges::copy(rest.numbers("sum"), std::back_inserter(sums));
  EXPECT_EQ(sums, serial.numbers("sum"));
  EXPECT_THAT(rest.err, HasSubstr("bad files skipped: 2"));
  EXPECT_EQ(read_file(folder / "run/skipped.csv"),
            "path,reason\nitem1,\"it is odd, \"\"very\"\"\"\nitem6,\"it is odd, \"\"very\"\"\"\n");
}

TEST_F(BadItems, AreDroppedInAFlowThatDoesNotTrain) {
  graph = R"(
[flow.scan]
[scan.item]
type = "numbers"
size = 8
[scan.prepare]
type = "hook"
in   = "item"
[scan.data]
type = "batch"
in.x = "prepare"
size = 2
[scan.probe]
type = "probe"
in.sum = "sum(data.x) + 0"
)";
  const Outcome outcome = run({0, 1, 5}, {}, {"scan.item.max_bad_share=1"});
  EXPECT_THAT(outcome.numbers("sum"), testing::ElementsAre(5, 4, 13)) << outcome.err;
  EXPECT_THAT(run({0, 1, 2, 3, 4, 5, 6, 7}, {}, {"scan.item.max_bad_share=1"}).err,
              HasSubstr("none of its 8 files is usable"));
}

TEST_F(BadItems, PastTheirShareStopTheRun) {
  const Outcome outcome = run({3, 5, 7});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("3 of its 8 files are bad"), HasSubstr("max_bad_share"),
                                 HasSubstr("item7: it is odd")));
  EXPECT_EQ(run({3, 5, 7}, {.out = folder / "lenient"}, {"train.item.max_bad_share=0.5"}).status,
            0);
}

TEST_F(BadItems, WithNoneUsableTheRunNeverStarts) {
  const Outcome outcome = run({0, 1}, {}, {"train.item.size=2"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("none of its 2 files is usable"));
}

TEST_F(BadItems, AnIoErrorIsRetriedAndThenFatalButNeverReplaced) {
  const auto run_failing = [&](int failures, const std::string& name) {
    std::atomic<int> left = failures;
    const auto fail = [&](Call& call) {
      if (call.item().index == 5 && left-- > 0) throw IoError("the disk hiccuped");
    };
    return run_graph_text(folder, graph, {.settings = {.out = folder / name}, .on_hook = fail});
  };
  EXPECT_EQ(run_failing(2, "retried").numbers("sum"), run_failing(0, "sound").numbers("sum"));
  const Outcome fatal = run_failing(100, "fatal");
  EXPECT_EQ(fatal.status, 1);
  EXPECT_THAT(fatal.err, AllOf(HasSubstr("the disk hiccuped"), HasSubstr("item5")));
  EXPECT_EQ(read_file(folder / "fatal/skipped.csv"), "path,reason\n");
}

TEST_F(BadItems, AreNotBlamedForASkippedNode) {
  const Outcome outcome = run({}, {}, {"train.prepare.when=step < 2"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("otherwise"));
}

TEST(SkippedFile, KeepsAnyNameAsTextAndOnce) {
  const TempFolder folder;
  SkippedFile file;
  file.open(folder.path(), /*rows_to_keep=*/0);
  EXPECT_TRUE(file.add("=1+1.wav", "a"));
  EXPECT_TRUE(file.add("two\nlines, \"quoted\".wav", "b"));
  append_file(file.path(), "\"cut sho");
  file.open(folder.path(), /*rows_to_keep=*/100);
  EXPECT_FALSE(file.add("two\nlines, \"quoted\".wav", "again"));
  EXPECT_EQ(read_file(file.path()),
            "path,reason\n\"'=1+1.wav\",a\n\"two\nlines, \"\"quoted\"\".wav\",b\n");
}

}  // namespace
}  // namespace flowrun::test
