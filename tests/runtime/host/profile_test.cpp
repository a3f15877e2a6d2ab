#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "runtime/files.h"
#include "runtime/run/time_report.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Profile, EveryRunRecordsItsNodes) {
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph + "[train.log]\ntype = 'log'\nin.loss = 'loss'\n");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("(engine)"), HasSubstr("Bottleneck: ")));
  const auto timings = nlohmann::json::parse(read_file(folder / "run/timings.json"));
  std::map<std::string, int> calls;
  for (const nlohmann::json& node : timings["nodes"]) {
    calls[fmt::format("{} {}", node["lane"].get<std::string>(), node["node"].get<std::string>())] =
        node["calls"];
  }
  EXPECT_EQ(calls["data prepare"], 12);
  EXPECT_EQ(calls["data data"], 6);
  EXPECT_EQ(calls["background (saving)"], 1);
  const nlohmann::json last = read_metrics(folder / "run").back();
  EXPECT_GT(last["time/step_s"], 0);
  EXPECT_LE(last["time/data_wait_share"], 1);
}

TEST(Profile, NamesTheBottleneck) {
  GraphFlow flow{.name = "train", .batch = 1};
  const NodeSpec spec;
  for (const char* name : {"load", "data", "fake"})
    flow.nodes.push_back({.name = name, .spec = &spec});
  Profile profile;
  const auto book = [&](const char* node, Lane lane, double working, double waiting) {
    Account& account = profile.account("train", node, lane);
    account.calls = 1;
    account.working = working;
    account.waiting = waiting;
  };
  book("load", Lane::data, 9, 0);
  book("data", Lane::data, 1, 0.05);
  book("fake", Lane::step, 9.9, 0);
  EXPECT_THAT(time_table(profile, {&flow, 100, 10}),
              HasSubstr("the step, mostly 'fake'; it waited for data 0.5%"));
  book("data", Lane::data, 1, 6);
  EXPECT_THAT(time_table(profile, {&flow, 100, 10}),
              AllOf(HasSubstr("the data, mostly 'load'; the step waited 60%"),
                    HasSubstr("--data-threads")));
}

TEST(Trace, HasARowForEachThread) {
  TempFolder folder;
  ASSERT_EQ(
      run_graph_text(folder, small_graph, {.settings = {.trace = folder / "trace.json"}}).status,
      0);
  const auto trace = nlohmann::json::parse(read_file(folder / "trace.json"));
  std::map<std::string, std::set<int>> rows;
  std::set<int> named_rows;
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event["ph"] == "X") rows[event["name"]].insert(event["tid"].get<int>());
    if (event["name"] == "thread_name") named_rows.insert(event["tid"].get<int>());
  }
  EXPECT_THAT(rows["train.backward"], testing::ElementsAre(0));
  EXPECT_THAT(rows["waiting for train.data"], testing::ElementsAre(0));
  EXPECT_THAT(rows["train.prepare"],
              AllOf(testing::Not(testing::IsEmpty()), testing::Not(testing::Contains(0)),
                    testing::IsSubsetOf(named_rows)));
  EXPECT_EQ(
      run_graph_text(folder, small_graph, {.settings = {.trace = folder / "no/trace.json"}}).status,
      2);
}

TEST(Benchmark, MeasuresThreePartsAndSavesNothing) {
  TempFolder folder;
  const Outcome outcome = run_graph_file(
      shipped_graph("encodec.toml"),
      {{"steps=4"},
       "tiny",
       {.out = folder / "run", .benchmark = BenchmarkPart::all, .benchmark_seconds = 0}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("items per core-second"), HasSubstr("step alone"),
                                 HasSubstr("both")));
  EXPECT_TRUE(is_empty(folder.path()));
}

}  // namespace
}  // namespace flowrun::test
