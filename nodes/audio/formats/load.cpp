#include "nodes/audio/formats/load.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "nodes/audio/signal/channels.h"
#include "nodes/audio/signal/items.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/audio/signal/speakers.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

Tensor deinterleave(const Tensor& frames) {
  const std::int64_t count = frames.size(0);
  const std::int64_t channels = frames.size(1);
  if (channels == 1) return frames.view({1, count});
  Tensor planar = at::empty({channels, count}, at::kFloat);
  const float* from = frames.data_ptr<float>();
  auto* to = planar.data_ptr<float>();
  if (channels == 2) {
    for (std::int64_t i = 0; i < count; ++i) {
      to[i] = from[2 * i];
      to[count + i] = from[(2 * i) + 1];
    }
    return planar;
  }
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t i = 0; i < count; ++i) *to++ = from[(i * channels) + channel];
  }
  return planar;
}

/// Takes one request from one open file.
class Cropper {
 public:
  Cropper(Decoder& file, const AudioRequest& request)
      : file_(&file),
        request_(&request),
        format_(file.format()),
        rate_(request.rate.value_or(format_.rate)),
        margin_(rate_ == format_.rate ? 0 : resampling_margin(format_.rate, rate_)),
        skipped_(request.skip_seconds * format_.rate),
        wanted_(request.seconds ? samples_in(*request.seconds, format_.rate)
                                : format_.frames - skipped_),
        taken_(std::min(wanted_, format_.frames - skipped_)) {
    if (!format_.flaw.empty()) warnings_.push_back(format_.flaw);
  }

  LoadedAudio load(Random& random) {
    if (taken_ < wanted_ && request_->if_short == AudioRequest::Short::skip) {
      throw BadItem(fmt::format("too short: {:.3g} s, and the crop is {:g} s",
                                static_cast<double>(taken_) / static_cast<double>(format_.rate),
                                request_->seconds.value_or(0)));
    }
    Tensor samples = read_audible(random);
    const std::int64_t channels = request_->channels.value_or(format_.channels);
    // Resampling is the costly part, so it gets the smaller number of channels.
    if (channels < format_.channels) samples = mix(samples, channels);
    Value audio = at_final_length(mix(resample(samples), channels));
    return {.audio = std::move(audio), .warnings = std::move(warnings_)};
  }

 private:
  [[nodiscard]] std::int64_t choose_start(Random& random) const {
    const std::int64_t spare = format_.frames - skipped_ - taken_;
    if (request_->start_seconds) {
      // Sums of durations are not exact, and must not round a whole frame away.
      const double frame = (*request_->start_seconds * static_cast<double>(format_.rate)) + 1e-4;
      return skipped_ +
             static_cast<std::int64_t>(std::clamp(frame, 0.0, static_cast<double>(spare)));
    }
    if (request_->crop == AudioRequest::Crop::random) return skipped_ + random.below(spare + 1);
    return skipped_ + (request_->crop == AudioRequest::Crop::center ? spare / 2 : 0);
  }

  /// The first crop that is loud enough, or else the loudest that was tried.
  Tensor read_audible(Random& random) {
    constexpr int tries = 8;
    Tensor best = read(choose_start(random));
    const bool has_choice = request_->crop == AudioRequest::Crop::random && taken_ < format_.frames;
    if (!request_->redraw_below_db || !has_choice) return best;
    const auto level = [&](const Tensor& crop) {
      return level_db(crop.narrow(1, margin_, taken_));
    };
    double best_level = level(best);
    for (int tried = 1; tried < tries && best_level < *request_->redraw_below_db; ++tried) {
      Tensor other = read(choose_start(random));
      if (const double other_level = level(other); other_level > best_level) {
        best = std::move(other);
        best_level = other_level;
      }
    }
    return best;
  }

  /// The crop with a margin on either side, which is silent beyond the ends of the file.
  Tensor read(std::int64_t start) {
    check_item_size(format_.channels, taken_);
    const std::int64_t first = std::max<std::int64_t>(0, start - margin_);
    const std::int64_t count = std::min(format_.frames, start + taken_ + margin_) - first;
    const Tensor frames = at::zeros({taken_ + (2 * margin_), format_.channels}, at::kFloat);
    const std::span<float> target(
        frames.data_ptr<float>() + ((first - start + margin_) * format_.channels),
        count * format_.channels);
    file_->read(first, target);
    check_values(frames);
    return deinterleave(frames);
  }

  void check_values(const Tensor& samples) {
    // Both are NaN if any sample is.
    const float peak = std::max(-samples.min().item<float>(), samples.max().item<float>());
    if (!std::isfinite(peak)) throw BadItem("non-finite samples (NaN or infinity)");
    if (peak > max_sample_value) {
      throw BadItem(fmt::format(
          "absurd sample values: up to {:g}, where full scale is 1 and the limit is {:g}", peak,
          max_sample_value));
    }
    if (peak > 2) warnings_.emplace_back("its samples reach more than twice full scale");
  }

  Tensor mix(const Tensor& samples, std::int64_t channels) {
    ChannelMix mixed = mix_channels(samples, channels, format_.speakers);
    if (!mixed.warning.empty()) warnings_.push_back(std::move(mixed.warning));
    return mixed.samples;
  }

  [[nodiscard]] std::int64_t final_length() const {
    return request_->seconds ? samples_in(*request_->seconds, rate_)
                             : resampled_length(wanted_, format_.rate, rate_);
  }

  /// Also drops the margins.
  [[nodiscard]] Tensor resample(const Tensor& samples) const {
    if (rate_ == format_.rate) return samples;
    const std::int64_t lead = margin_ * rate_ / format_.rate;
    const std::int64_t length =
        taken_ == wanted_ ? final_length()
                          : std::min(final_length(), resampled_length(taken_, format_.rate, rate_));
    const Tensor converted = request_->resampler.convert(samples, static_cast<double>(format_.rate),
                                                         static_cast<double>(rate_), lead + length);
    return converted.slice(1, lead);
  }

  [[nodiscard]] Value at_final_length(const Tensor& samples) const {
    const std::uint32_t speakers = fitting_speakers(format_.speakers, samples.size(0));
    if (taken_ < wanted_ && request_->if_short == AudioRequest::Short::keep) {
      return {samples.contiguous(), {.rate = rate_, .speakers = speakers}};
    }
    check_item_size(samples.size(0), final_length());
    return padded_item(
        samples, final_length(),
        {.rate = rate_, .seconds = request_->seconds.value_or(0), .speakers = speakers});
  }

  Decoder* file_;
  const AudioRequest* request_;
  AudioFormat format_;
  std::int64_t rate_;
  // These count frames at the file's own rate.
  std::int64_t margin_;
  std::int64_t skipped_;
  std::int64_t wanted_;
  std::int64_t taken_;
  std::vector<std::string> warnings_;
};

}  // namespace

LoadedAudio load_audio(Decoder& file, const AudioRequest& request, Random& random) {
  return Cropper(file, request).load(random);
}

}  // namespace flowrun
