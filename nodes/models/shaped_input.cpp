#include "nodes/models/shaped_input.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/diagnostic.h"

namespace flowrun {

Tensor shaped_input(const Ports& ports, std::string_view port, at::IntArrayRef shape) {
  const Value& value = ports.in(port);
  const auto fits = [](std::int64_t size, std::int64_t want) { return want < 0 || size == want; };
  if (value.is_tensor() && std::ranges::equal(value.tensor().sizes(), shape, fits))
    return value.tensor();
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(size < 0 ? "any" : std::to_string(size));
  throw InputError(fmt::format("'{}' must have the shape [{}], but is {}", port,
                               fmt::join(sizes, ", "), value.describe()));
}

Tensor per_item_input(const Ports& ports, std::string_view port, const Tensor& like) {
  const Value& value = ports.in(port);
  if (value.is_scalar())
    return at::full({like.size(0)}, value.number(), like.options().dtype(at::kFloat));
  if (value.is_one_number())
    return value.tensor().to(like.device()).reshape({1}).expand({like.size(0)});
  return shaped_input(ports, port, {like.size(0)}).to(like.device());
}

}  // namespace flowrun
