#include "nodes/models/encodec/codes/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/report.h"
#include "runtime/node.h"

namespace flowrun {

CodeLayout::CodeLayout(EncodecSettings settings, std::int64_t length, std::int64_t codebooks)
    : model(std::move(settings)), length(length), codebooks(codebooks) {}

std::int64_t CodeLayout::segments() const {
  return model.segments ? (length + model.segments->stride - 1) / model.segments->stride : 1;
}

std::int64_t CodeLayout::frames_of(std::int64_t segment) const {
  const std::optional<Segments>& cut = model.segments;
  const std::int64_t samples =
      cut ? std::min(cut->length, length - (segment * cut->stride)) : length;
  return (samples + model.hop() - 1) / model.hop();
}

std::int64_t CodeLayout::sum_before(
    std::int64_t segment, const std::function<std::int64_t(std::int64_t)>& measure) const {
  // Only the last few segments can be short.
  const std::optional<Segments>& cut = model.segments;
  const std::int64_t full =
      cut && length >= cut->length ? 1 + ((length - cut->length) / cut->stride) : 0;
  std::int64_t sum = std::min(segment, full) * measure(frames_of(0));
  for (std::int64_t index = full; index < segment; ++index) sum += measure(frames_of(index));
  return sum;
}

std::int64_t CodeLayout::frames_before(std::int64_t segment) const {
  return sum_before(segment, std::identity());
}

int CodeLayout::bits() const {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(model.quantizer.codebook.size - 1)));
}

OptionSpec codec_option() {
  return {"model", OptionKind::model, "The encodec model that the codes belong to"};
}

EncodecSettings codec_of(const NodeSetup& setup) {
  const std::vector<GraphModel>& models = setup.graph.models;
  const GraphModel& model = models.at(index_of(models, setup.options.text("model")));
  if (model.spec->type != "encodec" || !model.options.flag("quantize")) {
    throw InputError(fmt::format(
        "the model '{}' has no codes: it is no encodec model with codebooks", model.name));
  }
  return EncodecSettings(model.options);
}

}  // namespace flowrun
