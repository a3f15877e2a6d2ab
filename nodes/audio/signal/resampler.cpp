#include "nodes/audio/signal/resampler.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <samplerate.h>
#include <soxr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>
#include <stdexcept>

#include "nodes/audio/signal/items.h"
#include "nodes/audio/signal/limits.h"

namespace flowrun {
namespace {

std::vector<float*> channel_pointers(const Tensor& samples) {
  std::vector<float*> channels(samples.size(0));
  for (std::int64_t i = 0; i < samples.size(0); ++i) {
    channels[i] = samples.data_ptr<float>() + (i * samples.stride(0));
  }
  return channels;
}

Tensor run_soxr(const Tensor& input, double from_rate, double to_rate, std::int64_t length,
                Resampler::Quality quality) {
  constexpr std::array<unsigned, 3> recipes = {SOXR_LQ, SOXR_HQ, SOXR_VHQ};
  const soxr_quality_spec_t filter =
      soxr_quality_spec(recipes.at(static_cast<std::size_t>(quality)), 0);
  const soxr_io_spec_t layout = soxr_io_spec(SOXR_FLOAT32_S, SOXR_FLOAT32_S);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);

  // The library sets up its shared tables on first use, without a lock.
  static std::once_flag first_use;
  std::call_once(first_use, [] { soxr_delete(soxr_create(2, 3, 1, nullptr, {}, {}, {})); });

  Tensor output = at::empty({input.size(0), length}, at::kFloat);
  std::size_t made = 0;
  const soxr_error_t error = soxr_oneshot(
      from_rate, to_rate, input.size(0), static_cast<void*>(channel_pointers(input).data()),
      input.size(1), nullptr, static_cast<void*>(channel_pointers(output).data()), length, &made,
      &layout, &filter, &one_thread);
  if (error != nullptr) throw std::runtime_error(fmt::format("libsoxr failed: {}", error));
  output.slice(1, static_cast<std::int64_t>(made)).zero_();
  return output;
}

Tensor run_libsamplerate(const Tensor& input, double ratio, std::int64_t length,
                         Resampler::Quality quality) {
  constexpr std::array<int, 3> converters = {SRC_SINC_FASTEST, SRC_SINC_MEDIUM_QUALITY,
                                             SRC_SINC_BEST_QUALITY};
  const Tensor interleaved = input.t().contiguous();
  const Tensor output = at::zeros({length, input.size(0)}, at::kFloat);
  SRC_DATA job{.data_in = interleaved.data_ptr<float>(),
               .data_out = output.data_ptr<float>(),
               .input_frames = input.size(1),
               .output_frames = length,
               .src_ratio = ratio};
  const int error = src_simple(&job, converters.at(static_cast<std::size_t>(quality)),
                               static_cast<int>(input.size(0)));
  if (error != 0) {
    throw std::runtime_error(
        fmt::format("libsamplerate failed at the ratio {:g}: {}", ratio, src_strerror(error)));
  }
  return output.t().contiguous();
}

}  // namespace

OptionSpec Resampler::engine_option() {
  return {.name = "engine",
          .kind = OptionKind::text,
          .help = "The resampling library; libsoxr is faster at a fixed ratio",
          .default_value = "soxr",
          .choices = {"soxr", "libsamplerate"}};
}

OptionSpec Resampler::quality_option() {
  return {.name = "quality",
          .kind = OptionKind::text,
          .help = "The resampling filter; a better one is slower",
          .default_value = "high",
          .choices = {"fast", "high", "best"}};
}

Resampler Resampler::from(const Options& options) {
  Resampler resampler;
  if (options.has("engine") && options.text("engine") == "libsamplerate") {
    resampler.engine = Engine::libsamplerate;
  }
  if (options.text("quality") == "fast") resampler.quality = Quality::fast;
  if (options.text("quality") == "best") resampler.quality = Quality::best;
  return resampler;
}

Tensor Resampler::convert(const Tensor& samples, double from_rate, double to_rate,
                          std::int64_t length) const {
  check_item_size(samples.size(0), length);
  const double ratio = to_rate / from_rate;
  // Both libraries stop where their input does, and libsamplerate may stop a sample before that.
  const auto needed = static_cast<std::int64_t>(std::ceil(static_cast<double>(length + 1) / ratio));
  Tensor input = samples.to(at::kFloat);
  if (input.size(1) < needed) input = at::constant_pad_nd(input, {0, needed - input.size(1)});
  return engine == Engine::soxr ? run_soxr(input.contiguous(), from_rate, to_rate, length, quality)
                                : run_libsamplerate(input, ratio, length, quality);
}

Value Resampler::convert(const Value& audio, std::int64_t rate) const {
  const AudioInfo& info = audio.audio();
  if (info.rate == rate) return audio;
  const Tensor valid = valid_item(audio);
  const std::int64_t size = audio.tensor().size(1);
  const bool is_crop = info.seconds > 0 && size == samples_in(info.seconds, info.rate);
  const std::int64_t length =
      is_crop ? samples_in(info.seconds, rate) : resampled_length(size, info.rate, rate);
  check_item_size(valid.size(0), length);
  const std::int64_t valid_length =
      valid.size(1) == size ? length
                            : std::min(length, resampled_length(valid.size(1), info.rate, rate));
  return padded_item(
      convert(valid, static_cast<double>(info.rate), static_cast<double>(rate), valid_length),
      length, {.rate = rate, .seconds = info.seconds, .speakers = info.speakers});
}

std::int64_t resampled_length(std::int64_t length, std::int64_t from_rate, std::int64_t to_rate) {
  return samples_in(static_cast<double>(length) / static_cast<double>(from_rate), to_rate);
}

std::int64_t resampling_margin(std::int64_t from_rate, std::int64_t to_rate) {
  constexpr std::int64_t reach_at_lower_rate = 160;
  const std::int64_t reach = reach_at_lower_rate * from_rate / std::min(from_rate, to_rate);
  const std::int64_t period = from_rate / std::gcd(from_rate, to_rate);
  return (reach + period - 1) / period * period;
}

}  // namespace flowrun
