#include "nodes/models/encodec/segments.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "runtime/layer.h"

namespace flowrun {

std::vector<Tensor> Segments::split(const Tensor& audio) const {
  Stream whole{.ends = true};
  return split(audio, whole);
}

Tensor Segments::join(const std::vector<Tensor>& pieces) const {
  Stream whole{.ends = true};
  return join(pieces, whole);
}

std::vector<Tensor> Segments::split_frames(const Tensor& frames, std::int64_t hop) const {
  const auto frames_of_pieces = [&](std::int64_t samples) {
    std::vector<std::int64_t> counts;
    for (std::int64_t offset = 0; offset < samples; offset += stride)
      counts.push_back((std::min(length, samples - offset) + hop - 1) / hop);
    return counts;
  };
  // Bisects for the shortest audio that has this many frames.
  std::int64_t too_few = 0;
  std::int64_t enough = frames.size(-1) * hop;
  while (enough - too_few > 1) {
    const std::int64_t samples = std::midpoint(too_few, enough);
    const std::vector<std::int64_t> counts = frames_of_pieces(samples);
    (std::reduce(counts.begin(), counts.end()) < frames.size(-1) ? too_few : enough) = samples;
  }
  std::vector<Tensor> pieces;
  std::int64_t first = 0;
  for (const std::int64_t count : frames_of_pieces(enough)) {
    if (first < frames.size(-1)) pieces.push_back(frames.slice(-1, first, first + count));
    first += count;
  }
  return pieces;
}

std::vector<Tensor> Segments::split(const Tensor& audio, Stream& stream) const {
  Tensor& kept = stream.memory["unsplit"];
  const Tensor all = appended(kept, audio);
  const std::int64_t least = stream.ends ? 1 : length;
  std::vector<Tensor> pieces;
  std::int64_t offset = 0;
  for (; offset + least <= all.size(-1); offset += stride) {
    pieces.push_back(all.slice(-1, offset, offset + length));
  }
  kept = all.slice(-1, offset);
  return pieces;
}

Tensor Segments::join(const std::vector<Tensor>& pieces, Stream& stream) const {
  const Tensor& first = pieces.front();
  const auto options = first.options().dtype(at::kFloat);
  Tensor& triangle = stream.memory["triangle"];
  if (!triangle.defined()) {
    const Tensor rising = at::arange(1, first.size(-1) + 1, options);
    triangle = at::minimum(rising, rising.flip(0));
  }

  // A piece before the last can end after it.
  Tensor& kept_sum = stream.memory["sum"];
  Tensor& kept_weight = stream.memory["weight"];
  std::int64_t end = kept_sum.defined() ? kept_sum.size(-1) : 0;
  for (std::int64_t index = 0; index < std::ssize(pieces); ++index) {
    end = std::max(end, (index * stride) + pieces[index].size(-1));
  }

  const Tensor sum = at::zeros({first.size(0), first.size(1), end}, options);
  const Tensor total_weight = at::zeros({end}, options);
  if (kept_sum.defined()) {
    sum.narrow(-1, 0, kept_sum.size(-1)).copy_(kept_sum);
    total_weight.narrow(0, 0, kept_weight.size(0)).copy_(kept_weight);
  }
  std::int64_t offset = 0;
  for (const Tensor& piece : pieces) {
    const Tensor weight = triangle.narrow(0, 0, piece.size(-1));
    sum.narrow(-1, offset, piece.size(-1)).add_(piece * weight);
    total_weight.narrow(0, offset, piece.size(-1)).add_(weight);
    offset += stride;
  }
  if (stream.ends) return sum / total_weight;
  kept_sum = sum.slice(-1, offset);
  kept_weight = total_weight.slice(0, offset);
  return sum.slice(-1, 0, offset) / total_weight.slice(0, 0, offset);
}

std::vector<Tensor> run_on_segments(const Sequential& network, std::vector<Tensor> segments) {
  const Sequential::Layers layers = network.layers();
  const auto recurrent = std::ranges::find_if(layers, [](const auto& layer) {
    return !layer->timing().bounded() && std::isfinite(layer->timing().future);
  });
  // A CPU is fastest with one segment at a time, which stays in its cache, except in the LSTM. A
  // GPU is fastest with all at once.
  const bool on_cpu = segments.empty() || segments.front().is_cpu();
  if (on_cpu && (at::GradMode::is_enabled() || recurrent == layers.end())) {
    for (Tensor& segment : segments) segment = network(segment);
    return segments;
  }
  const Sequential::Layers together = on_cpu ? Sequential::Layers(recurrent, 1) : layers;
  for (Tensor& segment : segments)
    segment = Sequential::run({layers.data(), together.data()}, segment).tensor();
  const Sequential::Layers after =
      layers.subspan(together.data() - layers.data() + together.size());
  std::vector<Tensor> results;
  for (auto first = segments.begin(); first != segments.end();) {
    const auto last = std::find_if(first, segments.end(), [&](const Tensor& segment) {
      return segment.sizes() != first->sizes();
    });
    for (const Tensor& part : Sequential::run(together, at::cat(std::vector(first, last)))
                                  .tensor()
                                  .split(first->size(0)))
      results.push_back(Sequential::run(after, part).tensor());
    first = last;
  }
  return results;
}

}  // namespace flowrun
