#include "nodes/audio/formats/span_reader.h"

#include <ATen/ATen.h>

#include "nodes/audio/signal/limits.h"

namespace flowrun {

SpanReader::SpanReader(const AudioRequest& request) : request_(request) {
  request_.seconds = 1;
  request_.crop = AudioRequest::Crop::start;
  request_.if_short = AudioRequest::Short::keep;
}

std::int64_t SpanReader::length_of(const AudioFormat& format) const {
  const std::int64_t rest = format.frames % format.rate;
  return (format.frames / format.rate * rate()) +
         (rest > 0 ? resampled_length(rest, format.rate, rate()) : 0);
}

Tensor SpanReader::second_of(Decoder& file, std::int64_t second, const Warn& warn) const {
  const AudioFormat format = file.format();
  if (second * format.rate >= format.frames) return at::empty({request_.channels.value_or(1), 0});
  AudioRequest request = request_;
  request.skip_seconds = second;
  Random unused(0);
  const LoadedAudio loaded = load_audio(file, request, unused);
  for (const std::string& warning : loaded.warnings) warn(warning);
  return loaded.audio.tensor();
}

Tensor SpanReader::recall(const std::string& path, std::int64_t second) {
  const std::scoped_lock lock(mutex_);
  for (const Second& kept : recent_) {
    if (kept.number == second && kept.path == path) return kept.samples;
  }
  return {};
}

Tensor SpanReader::read(const std::string& path, std::int64_t begin, std::int64_t end,
                        const Warn& warn) {
  constexpr std::size_t most_kept = 4;
  check_item_size(request_.channels.value_or(1), end - begin);
  std::unique_ptr<Decoder> file;
  std::vector<Tensor> parts;
  for (std::int64_t second = begin / rate(); second * rate() < end; ++second) {
    Tensor& part = parts.emplace_back(recall(path, second));
    if (part.defined()) continue;
    if (!file) file = open_audio(path);
    part = second_of(*file, second, warn);
    const std::scoped_lock lock(mutex_);
    recent_.push_back({path, second, part});
    if (recent_.size() > most_kept) recent_.pop_front();
  }
  const Tensor found = at::cat(parts, 1).slice(1, begin % rate());
  return at::constant_pad_nd(found, {0, end - begin - found.size(1)});
}

Tensor PipeSpans::more(std::int64_t samples, const SpanReader::Warn& warn) {
  const std::int64_t rate = source_rate();
  if (rate == seconds_.rate()) {
    pipe_.drop_first(pipe_.format().frames);
    pipe_.fill_to(std::min(samples, rate));
    return seconds_.second_of(pipe_, 0, warn);
  }
  const std::int64_t margin = resampling_margin(rate, seconds_.rate());
  pipe_.fill_to(((lead_seconds_ + 1) * rate) + margin);
  Tensor second = seconds_.second_of(pipe_, lead_seconds_, warn);
  if (lead_seconds_ * rate < margin) {
    ++lead_seconds_;
  } else {
    pipe_.drop_first(std::min(rate, pipe_.format().frames));
  }
  return second;
}

Tensor PipeSpans::next(std::int64_t samples, const SpanReader::Warn& warn) {
  check_item_size(request_.channels.value_or(1), samples);
  std::vector<Tensor> parts;
  if (ready_.defined()) parts.push_back(ready_);
  for (std::int64_t held = ready_.defined() ? ready_.size(1) : 0; held < samples;
       held += parts.back().size(1)) {
    parts.push_back(more(samples - held, warn));
    if (parts.back().size(1) == 0) break;
  }
  const Tensor all = at::cat(parts, 1);
  ready_ = all.slice(1, samples);
  return all.slice(1, 0, samples);
}

}  // namespace flowrun
