#include "runtime/installation.h"

#include <dlfcn.h>

namespace flowrun {

std::filesystem::path engine_folder() {
  static const char inside_the_engine = 0;
  Dl_info library{};
  if (::dladdr(&inside_the_engine, &library) == 0) return {};
  return weakly_canonical(std::filesystem::path(library.dli_fname)).parent_path();
}

std::filesystem::path recipe_folder() {
  return weakly_canonical(engine_folder() / "../share/flowrun/graphs");
}

}  // namespace flowrun
