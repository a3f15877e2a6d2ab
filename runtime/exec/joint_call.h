#pragma once

#include <vector>

#include "runtime/exec/built_node.h"

namespace flowrun {

/// Takes the turns of several calls of one method. Those whose inputs differ only in their items
/// run as one call, which needs no more launches than each of them would.
void take_turns_jointly(const std::vector<const BuiltNode*>& nodes, Frame& frame);

}  // namespace flowrun
