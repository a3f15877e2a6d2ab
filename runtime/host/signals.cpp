#include "runtime/host/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <string_view>

namespace flowrun {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int> interrupts = 0;
std::atomic<bool> stops_quietly = false;
std::atomic<int> empty_input = -1;

extern "C" void on_stop_signal(int signal, siginfo_t* origin, void* /*context*/) {
  const bool passed_on = origin->si_code == SI_QUEUE;
  if (signal == SIGINT && !passed_on && interrupts++ > 0) ::_exit(128 + SIGINT);
  // A read that is waiting starts again, and finds the end.
  if (empty_input >= 0) ::dup2(empty_input, STDIN_FILENO);
  int none = 0;
  if (first_signal.compare_exchange_strong(none, signal) && signal == SIGINT && !stops_quietly) {
    constexpr std::string_view note =
        "\nStopping after this step; interrupt again to exit at once.\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, note.data(), note.size());
  }
}

void catch_signal(int signal) {
  struct sigaction action{};
  action.sa_sigaction = on_stop_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  ::sigaction(signal, &action, nullptr);
}

sigset_t stop_signals() {
  sigset_t signals{};
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

}  // namespace

void catch_stop_signals(bool quietly) {
  stops_quietly = quietly;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) catch_signal(signal);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  // Under nohup, a hang-up stays ignored.
  struct sigaction hang_up{};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) catch_signal(SIGHUP);
  const sigset_t signals = stop_signals();
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void end_standard_input_at_stop() {
  empty_input = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (first_signal != 0) ::dup2(empty_input, STDIN_FILENO);
}

int stop_signal() { return first_signal; }

void pass_on_stop_signal(pid_t process) { ::sigqueue(process, first_signal, {}); }

StopSignalsHeld::StopSignalsHeld() {
  const sigset_t signals = stop_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

StopSignalsHeld::~StopSignalsHeld() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

}  // namespace flowrun
