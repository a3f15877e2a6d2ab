#include "runtime/tensor_match.h"

#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"

namespace flowrun {

std::string Mismatch::str(std::size_t most) const {
  std::string lines;
  const auto add = [&](std::string_view kind, const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < names.size() && i < most; ++i)
      lines += fmt::format("\n  {}: {}", kind, printable(names[i]));
    if (names.size() > most) lines += fmt::format("\n  {}: {} more", kind, names.size() - most);
  };
  add("missing", missing);
  add("unused", unused);
  add("misshapen", misshapen);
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
