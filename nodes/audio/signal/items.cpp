#include "nodes/audio/signal/items.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace flowrun {

std::vector<std::int64_t> valid_lengths(const Value& audio) {
  const AudioInfo& info = audio.audio();
  const Tensor samples = audio.tensor();
  if (samples.dim() != 2 && samples.dim() != 3) {
    throw std::invalid_argument(
        "expected [channels, samples] or [batch, channels, samples], but got " + audio.describe());
  }
  if (!info.lengths.empty()) return info.lengths;
  std::vector<std::int64_t> lengths(samples.dim() == 3 ? samples.size(0) : 1, samples.size(-1));
  return lengths;
}

std::vector<Tensor> valid_items(const Value& audio) {
  const std::vector<std::int64_t> lengths = valid_lengths(audio);
  const Tensor samples = audio.tensor();
  std::vector<Tensor> items = samples.dim() == 3 ? samples.unbind(0) : std::vector{samples};
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = items[i].slice(1, 0, lengths.at(i));
  return items;
}

Tensor valid_item(const Value& audio) {
  if (audio.tensor().dim() != 2) {
    throw std::invalid_argument("expected [channels, samples], but got " + audio.describe());
  }
  return valid_items(audio).front();
}

Value changed_items(const Value& audio,
                    const std::function<Tensor(const Tensor&, std::size_t)>& change) {
  const Tensor samples = audio.tensor();
  std::vector<Tensor> items = valid_items(audio);
  for (std::size_t index = 0; index < items.size(); ++index)
    items[index] = at::constant_pad_nd(change(items[index], index),
                                       {0, samples.size(-1) - items[index].size(1)});
  return audio.with(samples.dim() == 3 ? at::stack(items) : items.front());
}

Tensor looped(const Tensor& samples, std::int64_t length) {
  const std::int64_t rounds = (length + samples.size(1) - 1) / samples.size(1);
  return (rounds > 1 ? samples.repeat({1, rounds}) : samples).slice(1, 0, length);
}

Value padded_item(const Tensor& samples, std::int64_t length, AudioInfo info) {
  const std::int64_t valid = samples.size(1);
  info.lengths.clear();
  if (valid == length) return {samples.contiguous(), std::move(info)};
  info.lengths.push_back(valid);
  return {at::constant_pad_nd(samples, {0, length - valid}), std::move(info)};
}

std::int64_t samples_in(double seconds, std::int64_t rate) {
  return std::max<std::int64_t>(1, std::llround(seconds * static_cast<double>(rate)));
}

double level_db(const Tensor& samples) {
  const auto norm = at::linalg_vector_norm(samples).item<double>();
  return 20 * std::log10(norm / std::sqrt(static_cast<double>(samples.numel())));
}

}  // namespace flowrun
