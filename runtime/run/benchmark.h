#pragma once

namespace flowrun {

class BuiltFlow;
class Session;

/// Prints the flow's steady throughput: of the data lane alone, of the step alone on one replayed
/// batch, and of both together. Nodes that only observe are left out, and nothing is written.
void run_benchmark(Session& session, const BuiltFlow& flow);

}  // namespace flowrun
