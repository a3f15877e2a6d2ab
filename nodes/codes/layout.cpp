#include "nodes/codes/layout.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/report.h"
#include "runtime/node.h"

namespace flowrun {

CodeLayout::CodeLayout(const CodecFacts& facts, std::int64_t length, std::int64_t codebooks)
    : model(facts), length(length), codebooks(codebooks) {}

std::int64_t CodeLayout::segments() const {
  return model.segments ? (length + model.segments->stride - 1) / model.segments->stride : 1;
}

std::int64_t CodeLayout::frames_of(std::int64_t segment) const {
  const std::optional<CodecFacts::Segments>& cut = model.segments;
  const std::int64_t samples =
      cut ? std::min(cut->length, length - (segment * cut->stride)) : length;
  return ((samples + model.hop - 1) / model.hop) + extra_frames;
}

std::int64_t CodeLayout::sum_before(
    std::int64_t segment, const std::function<std::int64_t(std::int64_t)>& measure) const {
  // Only the last few segments can be short.
  const std::optional<CodecFacts::Segments>& cut = model.segments;
  const std::int64_t full =
      cut && length >= cut->length ? 1 + ((length - cut->length) / cut->stride) : 0;
  std::int64_t sum = std::min(segment, full) * measure(frames_of(0));
  for (std::int64_t index = full; index < segment; ++index) sum += measure(frames_of(index));
  return sum;
}

std::int64_t CodeLayout::frames_before(std::int64_t segment) const {
  return sum_before(segment, std::identity());
}

void CodeLayout::allow_frames(std::int64_t count) {
  if (!model.fits_itself && !model.segments)
    extra_frames = std::max<std::int64_t>(0, count - frames());
}

int CodeLayout::bits() const {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(model.codebook_size - 1)));
}

OptionSpec codec_option() {
  return {"model", OptionKind::model, "The codec that the codes belong to"};
}

CodecFacts codec_of(const NodeSetup& setup) {
  const std::vector<GraphModel>& models = setup.graph.models;
  const GraphModel& model = models.at(index_of(models, setup.options.text("model")));
  if (const auto facts = CodecFacts::of(*model.spec, model.options)) return *facts;
  throw InputError(
      fmt::format("the model '{}' has no codes, or does not tell of them: a codec has the facts "
                  "sample_rate, hop and codebook_size; see docs/models.md",
                  model.name));
}

Tensor checked_codes(const Tensor& codes, const CodecFacts& model) {
  if (codes.dim() != 3 || codes.is_floating_point()) {
    throw InputError(fmt::format(
        "codes must be whole numbers [batch, codebooks, frames], but encode gave {} of {}",
        Value(codes).describe(), c10::toString(codes.scalar_type())));
  }
  Tensor whole = codes.to(at::kCPU, at::kLong);
  if (whole.numel() == 0 || (whole.ge(0) & whole.lt(model.codebook_size)).all().item<bool>())
    return whole;
  throw InputError(fmt::format("the codes span {} to {}, but the model's codebook_size is {}",
                               whole.min().item<std::int64_t>(), whole.max().item<std::int64_t>(),
                               model.codebook_size));
}

}  // namespace flowrun
