#pragma once

#include <filesystem>

#include "core/options.h"
#include "runtime/model.h"

/// The one entry point of libflowrun_python.so. `folder` holds flowrun_bridge.py. The caller owns
/// the model.
extern "C" [[gnu::visibility("default")]] flowrun::Model* flowrun_python_model(
    const flowrun::Options& options, const flowrun::Random& random,
    const std::filesystem::path& folder);
