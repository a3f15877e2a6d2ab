#include "tests/standin/counters.h"

#include <c10/util/Exception.h>

#include <cstdio>
#include <cstdlib>

namespace flowrun::standin {
namespace {

thread_local bool takes_the_steps = false;

void trace(const char* kind, const char* name) {
  static const bool wanted = std::getenv("FLOWRUN_STANDIN_TRACE") != nullptr;
  if (wanted) std::fprintf(stderr, "%s %s\n", kind, name);
}

}  // namespace

Counters& counters() {
  static Counters all;
  return all;
}

void count_on_this_thread() { takes_the_steps = true; }

void count_launch(const char* name) {
  if (!takes_the_steps) return;
  ++counters().launches;
  trace("launch", name);
}

void count_wait(const char* name) {
  if (!takes_the_steps) return;
  ++counters().waits;
  trace("wait", name);
  if (counters().warns_of_waits) {
    TORCH_WARN("called a synchronizing operation");
  }
}

}  // namespace flowrun::standin
