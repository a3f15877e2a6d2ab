#include "runtime/run/time_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/terminal.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::string lane_name(Lane lane) {
  if (lane == Lane::background) return "background";
  return lane == Lane::data ? "data" : "step";
}

std::string json_text(const nlohmann::ordered_json& json, int indent = -1) {
  return json.dump(indent, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

/// The flow's accounts in one lane, costliest first.
std::vector<const Account*> costliest(const Profile& profile, const TimedRun& run, Lane lane) {
  std::vector<const Account*> accounts;
  for (const Account& account : profile.accounts()) {
    if (account.flow == run.flow->name && account.lane == lane && account.calls > 0)
      accounts.push_back(&account);
  }
  std::ranges::sort(accounts, std::greater{},
                    [](const Account* account) { return account->working.load(); });
  return accounts;
}

double data_wait(const Profile& profile, const TimedRun& run) {
  for (const Account* account : costliest(profile, run, Lane::data)) {
    if (account->node == run.flow->nodes[run.flow->batch].name) return account->waiting;
  }
  return 0;
}

/// The time on the step's thread that went neither to a node nor to waiting for data.
double engine_seconds(const Profile& profile, const TimedRun& run) {
  double seconds = run.seconds - data_wait(profile, run);
  for (const Account* account : costliest(profile, run, Lane::step)) seconds -= account->working;
  return std::max(seconds, 0.0);
}

std::string bottleneck(const Profile& profile, const TimedRun& run) {
  constexpr double noticeable_share = 0.1;
  const double waited = data_wait(profile, run) / run.seconds;
  if (waited > noticeable_share) {
    return fmt::format(
        "Bottleneck: the data, mostly '{}'; the step waited {:.0f}% of the time. Try {}.",
        printable(costliest(profile, run, Lane::data).front()->node), 100 * waited,
        run.data_threads == 0 ? "it without --serial"
                              : "more --data-threads, or data converted beforehand");
  }
  const std::vector<const Account*> step = costliest(profile, run, Lane::step);
  if (step.empty()) return "";
  const auto node = std::ranges::find(run.flow->nodes, step.front()->node, &GraphNode::name);
  const bool observes = node == run.flow->nodes.end() || node->spec->has(Effect::observes);
  return fmt::format(
      "Bottleneck: the step, mostly '{}'; it waited for data {:.1f}% of the time. Try {}.",
      printable(step.front()->node), 100 * waited,
      observes ? "a longer interval for it"
               : "more --threads or a GPU, or smaller items or models");
}

}  // namespace

std::string time_table(const Profile& profile, const TimedRun& run) {
  TextRows table = {{"Milliseconds a step", "lane", "  working", "  waiting", " share"}};
  const auto add_row = [&](const std::string& name, Lane lane, double working, double waiting) {
    const double to_ms_a_step = 1e3 / static_cast<double>(run.steps);
    table.push_back({name, lane_name(lane), fmt::format("{:9.2f}", working * to_ms_a_step),
                     fmt::format("{:9.2f}", waiting * to_ms_a_step),
                     fmt::format("{:5.1f}%", 100 * working / run.seconds)});
  };
  for (const auto& [lane, rows] :
       {std::pair{Lane::step, 6}, {Lane::data, 2}, {Lane::background, 1}}) {
    std::vector<const Account*> accounts = costliest(profile, run, lane);
    accounts.resize(std::min<std::size_t>(accounts.size(), rows));
    for (const Account* account : accounts)
      add_row(account->node, lane, account->working, account->waiting);
    if (lane == Lane::step)
      add_row("(engine)", lane, engine_seconds(profile, run), data_wait(profile, run));
  }
  return as_table(table) + bottleneck(profile, run);
}

std::string timings_json(const Profile& profile, const TimedRun& run) {
  nlohmann::ordered_json timings = {{"flow", run.flow->name},
                                    {"steps", run.steps},
                                    {"seconds", run.seconds},
                                    {"data_wait_s", data_wait(profile, run)},
                                    {"engine_s", engine_seconds(profile, run)},
                                    {"nodes", nlohmann::ordered_json::array()}};
  for (const Account& account : profile.accounts()) {
    if (account.calls == 0) continue;
    timings["nodes"].push_back({{"flow", account.flow},
                                {"node", account.node},
                                {"lane", lane_name(account.lane)},
                                {"calls", account.calls.load()},
                                {"working_s", account.working.load()},
                                {"waiting_s", account.waiting.load()},
                                {"shapes", account.shapes}});
  }
  return json_text(timings, 2) + "\n";
}

std::string trace_json(const Profile& profile) {
  // TBB lends its workers to whichever lane has work, so they are numbered and not named by lane.
  std::map<std::thread::id, std::size_t> rows{{std::this_thread::get_id(), 0}};
  std::string events;
  for (const Profile::Event& event : profile.events()) {
    const Account& account = *event.account;
    events += fmt::format(
        R"({{"name":{},"cat":"{}","ph":"X","pid":1,"tid":{},"ts":{:.1f},"dur":{:.1f},"args":{{"step":{}}}}},)"
        "\n",
        json_text((event.waiting ? "waiting for " : "") + account.flow + "." + account.node),
        event.waiting ? "wait" : lane_name(account.lane),
        rows.try_emplace(event.thread, rows.size()).first->second,
        1e6 * seconds_between(profile.began(), event.began),
        1e6 * seconds_between(event.began, event.ended), event.step + 1);
  }
  for (const auto& [thread, row] : rows) {
    events +=
        fmt::format(R"({{"name":"thread_name","ph":"M","pid":1,"tid":{},"args":{{"name":"{}"}}}},)"
                    "\n",
                    row, row == 0 ? "step" : fmt::format("worker {}", row));
  }
  return "{\"traceEvents\":[\n" + events +
         R"({"name":"process_name","ph":"M","pid":1,"args":{"name":"flowrun"}}]})"
         "\n";
}

}  // namespace flowrun
