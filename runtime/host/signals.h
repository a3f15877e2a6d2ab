#pragma once

#include <sys/types.h>

#include <csignal>

namespace flowrun {

/// From now on SIGINT, SIGTERM, SIGUSR1 and SIGHUP only ask the run to stop, and a second SIGINT
/// ends the process at once. A closed pipe or a file size limit becomes an error of the write.
void catch_stop_signals(bool quietly = false);

/// From now on such a signal also ends the standard input.
void end_standard_input_at_stop();

/// The first such signal, or 0.
int stop_signal();

/// Sends it to another flowrun, for which it never counts as a second SIGINT: a terminal has sent
/// the first to both.
void pass_on_stop_signal(pid_t process);

/// Holds those signals back from this thread while it lives. A program started meanwhile gets them
/// once it catches them.
class StopSignalsHeld {
 public:
  StopSignalsHeld();
  StopSignalsHeld(const StopSignalsHeld&) = delete;
  StopSignalsHeld& operator=(const StopSignalsHeld&) = delete;
  ~StopSignalsHeld();

 private:
  sigset_t before_{};
};

}  // namespace flowrun
