#include "runtime/weight_format.h"

#include <algorithm>
#include <list>

namespace flowrun {
namespace {

std::list<WeightFormat>& weight_formats() {
  static std::list<WeightFormat> formats;
  return formats;
}

}  // namespace

RegisterWeightFormat::RegisterWeightFormat(WeightFormat (*describe)()) noexcept {
  weight_formats().push_back(describe());
}

const WeightFormat* foreign_format_of(const std::filesystem::path& folder) {
  const auto found = std::ranges::find_if(
      weight_formats(), [&](const WeightFormat& format) { return format.recognises(folder); });
  return found == weight_formats().end() ? nullptr : &*found;
}

}  // namespace flowrun
