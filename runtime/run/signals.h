#pragma once

namespace flowrun {

/// From now on SIGINT, SIGTERM, SIGUSR1 and SIGHUP only ask the run to stop, and a second SIGINT
/// ends the process at once. A closed pipe or a file size limit becomes an error of the write.
void catch_stop_signals();

/// The first such signal, or 0.
int stop_signal();

}  // namespace flowrun
