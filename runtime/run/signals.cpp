#include "runtime/run/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string_view>

namespace flowrun {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int> interrupts = 0;

extern "C" void on_stop_signal(int signal) {
  if (signal == SIGINT && interrupts++ > 0) ::_exit(128 + SIGINT);
  int none = 0;
  if (first_signal.compare_exchange_strong(none, signal) && signal == SIGINT) {
    constexpr std::string_view note =
        "\nStopping after this step; interrupt again to exit at once.\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, note.data(), note.size());
  }
}

void set_signal_action(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) set_signal_action(signal, on_stop_signal);
  for (const int signal : {SIGPIPE, SIGXFSZ}) set_signal_action(signal, SIG_IGN);
  // Under nohup, a hang-up stays ignored.
  struct sigaction hang_up{};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) set_signal_action(SIGHUP, on_stop_signal);
}

int stop_signal() { return first_signal; }

}  // namespace flowrun
