#include "runtime/tensor_match.h"

#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"

namespace flowrun {

std::string Mismatch::str() const {
  std::string lines;
  for (const std::string& name : missing) lines += "\n  missing: " + printable(name);
  for (const std::string& name : unused) lines += "\n  unused: " + printable(name);
  for (const std::string& name : misshapen) lines += "\n  misshapen: " + printable(name);
  return lines;
}

Mismatch copy_matching(const TensorMap& stored, const TensorMap& live) {
  const at::NoGradGuard no_grad;
  Mismatch mismatch;
  for (const auto& [name, tensor] : live) {
    const auto found = stored.find(name);
    if (found == stored.end()) {
      mismatch.missing.push_back(name);
    } else if (found->second.sizes() != tensor.sizes()) {
      mismatch.misshapen.push_back(fmt::format("{} is stored with shape {}, but needs {}", name,
                                               found->second.sizes().vec(), tensor.sizes().vec()));
    } else {
      tensor.copy_(found->second);
      ++mismatch.matched;
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!live.contains(name)) mismatch.unused.push_back(name);
  }
  return mismatch;
}

}  // namespace flowrun
