#pragma once

#include <filesystem>
#include <memory>

#include "core/options.h"
#include "runtime/model.h"

namespace flowrun {

/// What libflowrun_python.so does for the engine.
class PythonModule {
 public:
  virtual ~PythonModule() = default;

  [[nodiscard]] virtual std::unique_ptr<Model> model(const Options& options,
                                                     const Random& random) const = 0;
  /// The facts that the class has itself. It is built for that unless it has been before.
  [[nodiscard]] virtual Literal facts(const Options& options) const = 0;
  /// A function as a model without tensors. One that runs `apart` does so in other processes, and
  /// may be called from many threads at once.
  [[nodiscard]] virtual std::unique_ptr<Model> function(const Options& options,
                                                        const Random& random, bool apart) const = 0;
};

}  // namespace flowrun

/// The library's entry point. `folder` holds the package flowrun_bridge.
extern "C" [[gnu::visibility("default")]] const flowrun::PythonModule* flowrun_python_module(
    const std::filesystem::path& folder);
