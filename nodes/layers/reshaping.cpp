#include "nodes/layers/function_layer.h"

namespace flowrun {
namespace {

Value transpose_layer(const Value& input, const Options& options, const LayerCall& /*call*/) {
  const std::vector<std::int64_t> axes = options.integers("axes");
  return transposed(input, axes[0], axes[1]);
}

struct ReshapingTypes {
  ReshapingTypes() noexcept {
    add_function_layer(
        {.type = "flatten", .help = "Joins all axes after the batch into one", .hides_width = true},
        [](const Value& input, const Options&, const LayerCall&) { return flattened(input); });
    add_function_layer(
        {"transpose",
         "Swaps two axes",
         {{"axes", OptionKind::integers, "The two axes", Literal::List{1, 2}, between(-8, 8)}}},
        transpose_layer);
  }
};

const ReshapingTypes reshaping_types;

}  // namespace

}  // namespace flowrun
