#pragma once

#include <torch/csrc/utils/pybind.h>

#include <filesystem>
#include <functional>

namespace flowrun {

/// Does nothing the second time. `folder` holds the package flowrun_bridge.
void start_python(const std::filesystem::path& folder);

/// Runs `work` with the GIL. A Python exception leaves as a std::runtime_error with its traceback.
void in_python(const std::function<void()>& work);

/// Something of that package, such as ("model", "Bridge"). The caller holds the GIL.
pybind11::object from_bridge(const char* module, const char* name);

}  // namespace flowrun
