#pragma once

namespace flowrun {

/// Has the process keep the memory of freed CPU tensors. Every step allocates the same large blocks
/// again, and getting each anew from the system costs a page fault for every page. Call it before
/// starting any thread.
void keep_freed_memory();

}  // namespace flowrun
