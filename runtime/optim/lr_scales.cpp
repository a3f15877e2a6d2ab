#include "runtime/optim/lr_scales.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/read/table.h"
#include "runtime/model_parts.h"

namespace flowrun {
namespace {

/// Layer-wise decay: the last of the numbered `layers` gets the factor once, the one before it
/// twice, and what is `below` them once more than the first.
class DepthDecay {
 public:
  DepthDecay(const Literal& option, const std::vector<ModelTensor>& parameters) {
    const Literal* factor = option.find("factor");
    const Literal* layers = option.find("layers");
    const Literal* below = option.find("below");
    const auto is_text = [](const Literal& value) { return value.is<std::string>(); };
    const Literal::List parts = below != nullptr ? one_or_many(*below) : Literal::List{};
    if (factor == nullptr || !factor->is_number() || !(factor->number() > 0) || layers == nullptr ||
        !is_text(*layers) || !std::ranges::all_of(parts, is_text) ||
        entries_of(&option).size() != (below != nullptr ? 3U : 2U)) {
      throw InputError(option.where.str() +
                       ": lr_by_depth takes a `factor` above 0, the name of the `layers`, and "
                       "optionally a list of the parts `below` them");
    }
    factor_ = factor->number();
    layers_ = layers->as<std::string>();
    expect_part(layers_, layers->where, parameters);
    for (const Literal& part : parts) {
      below_.push_back(part.as<std::string>());
      expect_part(below_.back(), part.where, parameters);
    }
    for (const ModelTensor& parameter : parameters)
      depth_ = std::max(depth_, layer_of(parameter.name) + 1);
  }

  [[nodiscard]] double scale(const std::string& name) const {
    const auto holds_it = [&](const std::string& part) { return lies_in_part(name, part); };
    if (std::ranges::any_of(below_, holds_it)) return std::pow(factor_, depth_ + 1);
    return layer_of(name) < 0 ? 1 : std::pow(factor_, depth_ - layer_of(name));
  }

 private:
  [[nodiscard]] int layer_of(const std::string& name) const {
    int layer = -1;
    if (name.starts_with(layers_ + "."))
      std::from_chars(name.data() + layers_.size() + 1, name.data() + name.size(), layer);
    return layer;
  }

  double factor_ = 1;
  std::string layers_;
  std::vector<std::string> below_;
  int depth_ = 0;
};

}  // namespace

std::vector<double> lr_scales(const Options& options, const std::vector<ModelTensor>& parameters) {
  std::vector<double> scales(parameters.size(), 1);
  for (const Literal::Entry& part : entries_of(options.values.find("lr_scales"))) {
    expect_part(part.key, part.key_where, parameters, options);
    for (std::size_t i = 0; i < scales.size(); ++i) {
      if (lies_in_part(parameters[i].name, part.key)) scales[i] *= part.value.number();
    }
  }
  if (!options.has("lr_by_depth")) return scales;
  const DepthDecay decay(options.literal("lr_by_depth"), parameters);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] *= decay.scale(parameters[i].name);
  return scales;
}

}  // namespace flowrun
