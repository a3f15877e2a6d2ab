#include "runtime/values/statistics.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace flowrun {

std::string type_and_shape(const Value& tensor) {
  std::string text = fmt::format("{} [{}]", c10::getDtypeNames(tensor.tensor().scalar_type()).first,
                                 fmt::join(tensor.tensor().sizes(), ", "));
  if (tensor.is_audio()) text += fmt::format(" at {} Hz", tensor.audio().rate);
  return tensor.padded() ? text + ", padded" : text;
}

std::string statistics(const Value& tensor) {
  Tensor all = tensor.tensor().detach().cpu();
  if (tensor.padded()) all = all.masked_select(tensor.lengths().mask(all));
  all = (all.is_complex() ? all.abs() : all).to(at::kDouble).flatten();
  if (all.numel() <= 1)
    return all.numel() == 0 ? "empty" : fmt::format("{:.6g}", all.item<double>());

  std::vector<std::string> parts;
  if (const Tensor finite = all.masked_select(all.isfinite()); finite.numel() > 0) {
    const auto [deviation, mean] = at::std_mean(finite, /*unbiased=*/false);
    parts.push_back(fmt::format("mean {:.4g}  std {:.4g}  min {:.4g}  max {:.4g}",
                                mean.item<double>(), deviation.item<double>(),
                                finite.min().item<double>(), finite.max().item<double>()));
  }
  if (const auto zeros = (all == 0).sum().item<double>(); zeros > 0)
    parts.push_back(fmt::format("zeros {:.3g}%", 100 * zeros / static_cast<double>(all.numel())));
  for (const auto& [name, found] : {std::pair("NaN", all.isnan()), {"infinite", all.isinf()}}) {
    if (const auto count = found.sum().item<std::int64_t>(); count > 0)
      parts.push_back(fmt::format("{} {}", name, count));
  }
  return fmt::format("{}", fmt::join(parts, "  "));
}

}  // namespace flowrun
