#include <gmock/gmock.h>

#include "runtime/dashboard/curve.h"
#include "runtime/dashboard/event_files.h"
#include "runtime/dashboard/report_page.h"
#include "runtime/files.h"
#include "runtime/store/skipped_file.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string logging_graph = small_graph + "[train.log]\ntype = 'log'\nin.loss = 'loss'\n";
const std::string first_event_file = "events.out.tfevents.000001.flowrun";

TEST(Curve, StaysSmallAndKeepsASpike) {
  Curve curve;
  for (int step = 1; step <= 100'000; ++step) curve.add(step, step == 777 ? 50 : 1);
  EXPECT_LE(curve.stretches().size(), Curve::most_stretches);
  EXPECT_GE(curve.stretches().size(), Curve::most_stretches / 2);
  double points = 0;
  double sum = 0;
  double highest = 0;
  for (const Curve::Stretch& stretch : curve.stretches()) {
    points += static_cast<double>(stretch.points);
    sum += stretch.mean * static_cast<double>(stretch.points);
    highest = std::max(highest, stretch.max);
  }
  EXPECT_EQ(points, 100'000);
  EXPECT_NEAR(sum, 100'049, 1e-6);
  EXPECT_EQ(highest, 50);
}

TEST(ReportPage, IsBoundedHoweverMuchIsShown) {
  Board board;
  for (int step = 0; step < 3; ++step) {
    for (int item = 0; item < 20; ++item) {
      const std::string wav(1 << 20, static_cast<char>((20 * step) + item));
      board.add({"clip/" + std::to_string(item), step, SoundClip{.wav = wav}});
    }
  }
  EXPECT_THAT(board.exhibits().front().versions,
              ElementsAre(testing::Field(&Board::Version::step, 0),
                          testing::Field(&Board::Version::step, 2)));
  EXPECT_LT(report_page({}, "nowhere", {}, board, {}).size(), 46U << 20U);
}

TEST(Board, ThinsOutALongRunEvenlyAndKeepsItsBestStep) {
  Board board;
  board.set_best_step(333);
  for (int step = 0; step <= 1000; ++step) {
    board.add({"original", step, SoundClip{.wav = std::string(1 << 18, 'a')}});
    board.add({"copy", step, SoundClip{.wav = std::to_string(step)}});
  }
  const std::vector<Board::Version>& kept = board.exhibits()[1].versions;
  EXPECT_EQ(kept.size(), Board::most_steps + 3);
  EXPECT_EQ(std::ranges::count(kept, 333, &Board::Version::step), 1);
  EXPECT_EQ(kept.front().step, 0);
  EXPECT_EQ(kept.back().step, 1000);
  for (std::size_t i = 1; i < kept.size(); ++i) EXPECT_LE(kept[i].step - kept[i - 1].step, 10);
}

TEST(EventFiles, KeepEveryWholeRecordWhereverTheFileWasCut) {
  const TempFolder folder;
  const auto reopen = [&] {
    std::vector<std::int64_t> steps;
    EventFiles().open(folder.path(), 9, [&](const Summary& kept) { steps.push_back(kept.step); });
    return steps;
  };
  EventFiles events;
  events.open(folder.path(), -1, {});
  events.add(std::vector<Summary>{{"a", 1, 0.5}});
  const std::size_t whole = file_size(folder / first_event_file);
  events.add(std::vector<Summary>{{"a", 2, 0.5}});
  const std::string bytes = read_file(folder / first_event_file);
  EXPECT_THAT(reopen(), ElementsAre(1, 2));
  for (std::size_t size = whole; size < bytes.size(); size += 3) {
    write_file(folder / first_event_file, bytes.substr(0, size));
    EXPECT_THAT(reopen(), ElementsAre(1));
    EXPECT_EQ(file_size(folder / first_event_file), whole);
  }
}

TEST(EventFiles, LeaveThoseOfOtherProgramsAlone) {
  TempFolder folder;
  const auto theirs = folder.write("events.out.tfevents.1700000000.host", "theirs");
  EventFiles().open(folder.path(), -1, {});
  EXPECT_EQ(read_file(theirs), "theirs");
}

TEST(SkippedRows, ComeBackAsTheyWereAdded) {
  const TempFolder folder;
  SkippedFile skipped;
  skipped.open(folder.path(), /*rows_to_keep=*/0);
  skipped.add("=a,\"b\"\nc", "'plain'");
  skipped.add("second", "");
  skipped.add("third", "");
  EXPECT_THAT(first_skipped_rows(skipped.path(), 2),
              ElementsAre(ElementsAre("=a,\"b\"\nc", "'plain'"), ElementsAre("second", "")));
}

TEST(Dashboard, TheReportIsWrittenAndNamedEvenWhenNothingIsLeftToDo) {
  TempFolder folder;
  const std::filesystem::path report = folder / "run/report.html";
  for (int start = 0; start < 2; ++start) {
    EXPECT_THAT(run_graph_text(folder, logging_graph).out,
                HasSubstr("Report: " + report.string() + "\n"));
    EXPECT_THAT(read_file(report),
                testing::AllOf(HasSubstr(R"("state":"finished")"), HasSubstr("train/loss"),
                               HasSubstr(R"("node":"backward")")));
    remove(report);
  }
}

TEST(Dashboard, ItsFailuresAreWarnedOfOnceAndTrainingGoesOn) {
  TempFolder folder;
  Trial trial{.settings = {.serial = true}};
  trial.on_probe = [&](Call& call) {
    if (call.step() != 1) return;
    for (const std::string& name : {std::string("report.html"), first_event_file}) {
      ASSERT_TRUE(remove(folder / "run" / name));
      create_directory(folder / "run" / name);
    }
  };
  const Outcome outcome = run_graph_text(folder, logging_graph + probe("x = 'loss'"), trial);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(read_metrics(folder / "run").size(), 6);
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 2) << outcome.err;
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("could not write the report"),
                                          HasSubstr("could not write TensorBoard's file")));
  EXPECT_THAT(outcome.out, testing::Not(HasSubstr("Report: ")));
}

TEST(ReportPage, TellsNoLocalFolders) {
  TempFolder folder;
  folder.write("skipped.csv",
               "path,reason\n/home/jane/calls/day/a.wav,it has no /home/jane/masks/a.png\n"
               "/mnt/jane/other/b.wav,empty\n");
  Graph graph;
  graph.resolved_toml = R"(data = ["/home/jane/calls/", "/srv/jane/more/*/*.wav"])";
  const std::string page = report_page(graph, folder.path(), {}, {}, {});
  for (const char* shown : {R"([\".../calls/\", \".../more/*/*.wav\"])", "\".../calls/day/a.wav",
                            "it has no .../masks/a.png", "\".../b.wav"})
    EXPECT_THAT(page, HasSubstr(shown));
  EXPECT_THAT(page, testing::Not(HasSubstr("/jane/")));
  EXPECT_THAT(page, testing::Not(HasSubstr(folder.path().string())));
}

TEST(Dashboard, AFailedRunSaysSoInItsReport) {
  TempFolder folder;
  const Trial trial{.on_probe = [](Call& call) {
    if (call.step() == 3) throw std::runtime_error("broken");
  }};
  EXPECT_EQ(run_graph_text(folder, logging_graph + probe("x = 'loss'"), trial).status, 1);
  EXPECT_THAT(read_file(folder / "run/report.html"), HasSubstr(R"("state":"failed","step":3)"));
}

TEST(Dashboard, AFlowThatTrainsNothingGetsNoFiles) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, R"toml(
[flow.look]
[look.log]
type = "log"
in.x = "1"
[look.spread]
type = "histogram"
in.x = "1"
)toml");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "run")) {
    EXPECT_EQ(entry.path().filename(), "metrics.jsonl");
  }
}

}  // namespace
}  // namespace flowrun::test
