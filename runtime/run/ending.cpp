#include "runtime/run/ending.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "core/text.h"
#include "runtime/exec/evaluate.h"
#include "runtime/exec/progress.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

/// The files of a folder that has only a few, and otherwise the path itself.
std::set<std::filesystem::path> paths_to_name(const std::filesystem::path& output) {
  constexpr std::size_t few = 8;
  std::set<std::filesystem::path> files;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(output, no_folder)) {
    files.insert(entry.path());
    if (files.size() > few || !entry.is_regular_file()) return {output};
  }
  return files.empty() ? std::set{output} : files;
}

std::string value_text(const Value& value) {
  if (!value.is_one_number()) return value.describe();
  return value.is_scalar() && !value.literal().is<double>() ? value.literal().str()
                                                            : fmt::format("{:.6g}", value.number());
}

void say_why_until_holds(const FlowRun& flow) {
  const Pass& pass = flow.pass();
  const std::int64_t done = flow.steps_done();
  if (!pass.flow->until || (pass.steps && done >= *pass.steps) || !flow_ends(pass, done)) return;
  std::set<std::string> values;
  for_each_part(*pass.flow->until, [&](const Expr& part) {
    using enum Expr::Kind;
    if (part.kind != state && part.kind != updates && part.kind != clock) return;
    values.insert(part.str() + " is " + value_text(evaluate(part, Frame(pass, done), Random(0))));
  });
  pass.session->console().say(
      printable(fmt::format("It ended because `until` holds: {}{}{}.", pass.flow->until->str(),
                            values.empty() ? "" : ", as ", fmt::join(values, " and "))));
}

void say_state(const FlowRun& flow, const Ending& ending) {
  std::string state = flow.ended() ? "Finished" : "Paused";
  if (!flow.ended() && ending.signal != 0)
    state = fmt::format("Stopped by signal {}", ending.signal);
  const bool resumes = !flow.ended() && ending.store != nullptr;
  flow.pass().session->console().say(fmt::format("{} at step {}, after {}.{}", state,
                                                 flow.steps_done(), format_duration(ending.seconds),
                                                 resumes ? " The same command resumes." : ""));
  say_why_until_holds(flow);
}

void say_scores(Session& session, const std::string& flow, const RunStore& store) {
  Console& console = session.console();
  if (const Metrics last = scores_of(session.folder(), flow); !last.empty())
    console.say("Last:" + format_metrics(last).substr(1));
  const std::optional<BestScore>& best = store.best();
  if (!best) return;
  const std::filesystem::path link = session.folder() / "checkpoints/best";
  console.say(printable(fmt::format("Best: {} {:.4g} at step {}{}", best->metric, best->value,
                                    best->step, exists(link) ? ", in " + link.string() : "")));
}

}  // namespace

void say_ending(const FlowRun& flow, const Ending& ending) {
  Session& session = *flow.pass().session;
  Console& console = session.console();
  if (const SkippedFile& skipped = session.skipped(); skipped.rows() > 0) {
    console.warn(fmt::format("bad files skipped: {}; see {}", skipped.rows(),
                             printable(skipped.path().string())));
  }
  // Files are the by-products of a training, and the result of most other flows.
  const bool trains = ending.store != nullptr;
  if (!trains) say_state(flow, ending);
  for (const std::filesystem::path& output : session.outputs()) {
    for (const auto& path : trains ? std::set{output} : paths_to_name(output))
      console.say("Wrote " + printable(path.string()));
  }
  if (trains) {
    console.say("Checkpoint: " + printable(ending.store->newest_path().string()));
    if (ending.report) console.say("Report: " + printable(ending.report->string()));
    console.say("");
    say_state(flow, ending);
    say_scores(session, flow.pass().flow->name, *ending.store);
  }
  for (const std::string& line : ending.last_words) console.say(line);
  for (const auto& [name, value] : ending.outputs) {
    if (flow.ended() && !value.absent()) console.say(printable(name + " = " + value_text(value)));
  }
}

}  // namespace flowrun
