#pragma once

#include <map>
#include <string>

#include "runtime/optimizer.h"
#include "runtime/store/checkpoint.h"
#include "runtime/tensor_match.h"

namespace flowrun {

class BuiltFlow;
class Session;

/// All that outlives a step of the flow: the tensors themselves, by file.
TensorFiles live_tensors(Session& session, const BuiltFlow& flow);

/// A copy of them in main memory, but for the parameters of frozen models, which need none.
TensorFiles take_snapshot(Session& session, const BuiltFlow& flow);

void forget_best_score(TensorFiles& snapshot, const GraphFlow& flow);

/// Puts it back, and returns what did not fit, by file. The state of nodes that only observe the
/// run may come and go.
std::map<std::string, Mismatch> restore_snapshot(Session& session, const BuiltFlow& flow,
                                                 const TensorFiles& snapshot);

/// Its name among the files.
std::string optimizer_file(const Optimizer& optimizer);

}  // namespace flowrun
