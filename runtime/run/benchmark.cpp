#include "runtime/run/benchmark.h"

#include <fmt/format.h>

#include <ctime>

#include "runtime/batch_share.h"
#include "runtime/exec/flow_run.h"
#include "runtime/exec/session.h"
#include "runtime/host/signals.h"

namespace flowrun {
namespace {

struct Throughput {
  double steps = 0;
  double items = 0;
  double seconds = 0;
  double core_seconds = 0;
  double waited = 0;
};

/// Takes steps until there are enough of them and enough time has passed.
Throughput take_steps(FlowRun& run, BenchmarkPart part, int steps, double seconds) {
  Throughput done;
  const Instant began = now();
  const std::clock_t cpu_began = std::clock();
  const auto goes_on = [&] {
    const bool more = (done.steps < steps || done.seconds < seconds) && stop_signal() == 0;
    return broadcast_number(more ? 1 : 0, run.pass().session->ranks()) != 0;
  };
  while (done.steps == 0 || goes_on()) {
    if (part != BenchmarkPart::step) done.waited += run.fetch();
    done.items += static_cast<double>(run.fetched_items());
    if (part == BenchmarkPart::data) {
      run.pass_over();
    } else {
      run.step();
    }
    ++done.steps;
    done.seconds = seconds_between(began, now());
  }
  done.core_seconds = static_cast<double>(std::clock() - cpu_began) / CLOCKS_PER_SEC;
  return done;
}

Throughput measure(Session& session, const BuiltFlow& flow, BenchmarkPart part) {
  // Half way through, warm-ups are over and whatever starts late has started.
  FlowRun run(session, flow, FlowRun(session, flow, 0).pass().steps.value_or(0) / 2);
  if (part == BenchmarkPart::step) run.fetch();
  const double seconds = session.settings().benchmark_seconds;
  take_steps(run, part, 2, seconds / 5);
  return take_steps(run, part, 3, seconds);
}

}  // namespace

void run_benchmark(Session& session, const BuiltFlow& flow) {
  session.set_mode(Session::Mode::benchmark);
  const auto wanted = [&](BenchmarkPart part) {
    const BenchmarkPart asked = session.settings().benchmark;
    const bool possible = flow.source() != nullptr || part == BenchmarkPart::step;
    return (asked == part || asked == BenchmarkPart::all) && possible &&
           broadcast_number(stop_signal(), session.ranks()) == 0;
  };
  const auto report = [&](std::string_view name, const Throughput& done, const std::string& more) {
    session.console().say(fmt::format("{:<11} {:>9.2f} ms a step, {:>8.1f} items/s{}", name,
                                      1e3 * done.seconds / done.steps, done.items / done.seconds,
                                      more));
  };
  if (wanted(BenchmarkPart::data)) {
    const Throughput done = measure(session, flow, BenchmarkPart::data);
    report("data alone", done,
           fmt::format(", {:.0f} items per core-second", done.items / done.core_seconds));
  }
  if (wanted(BenchmarkPart::step))
    report("step alone", measure(session, flow, BenchmarkPart::step), "");
  if (wanted(BenchmarkPart::both)) {
    const Throughput done = measure(session, flow, BenchmarkPart::both);
    report("both", done,
           fmt::format(", waiting for data {:.2f}% of the time", 100 * done.waited / done.seconds));
  }
}

}  // namespace flowrun
