#pragma once

namespace flowrun::standin {

/// Gives the device every operation that has a kernel on the CPU. Call it once.
void register_kernels();

}  // namespace flowrun::standin
