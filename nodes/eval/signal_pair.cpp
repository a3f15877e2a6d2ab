#include "nodes/eval/signal_pair.h"

#include <ATen/ATen.h>

#include <numeric>

#include "nodes/audio/signal/resampler.h"
#include "nodes/io/scratch_file.h"

namespace flowrun {

SignalPair SignalPair::of(const Tensor& real, const Tensor& fake, std::int64_t rate) {
  return {rate, real.size(1),
          [both = at::stack({real, fake}).to(at::kCPU, at::kFloat)](
              std::int64_t begin, std::int64_t end) { return both.slice(2, begin, end); }};
}

Tensor SignalPair::read(std::int64_t begin, std::int64_t end) const {
  const std::int64_t first = std::clamp<std::int64_t>(begin, 0, length - 1);
  const std::int64_t last = std::clamp(end, first + 1, length);
  return at::constant_pad_nd(read_inside(first, last), {first - begin, end - last});
}

SignalPair SignalPair::mono_at(std::int64_t new_rate) const {
  const auto resampled = [source = *this, new_rate](std::int64_t begin,
                                                    std::int64_t end) -> Tensor {
    const std::int64_t rate = source.rate;
    if (rate == new_rate) return source.read(begin, end).mean(1, /*keepdim=*/true);
    // Only at the starts of these periods do both rates have a sample.
    const std::int64_t period = rate / std::gcd(rate, new_rate);
    const std::int64_t margin = resampling_margin(rate, new_rate);
    const std::int64_t first =
        std::max<std::int64_t>(0, (begin * rate / new_rate / period * period) - margin);
    const std::int64_t last = std::min(source.length, (end * rate / new_rate) + 1 + margin);
    const std::int64_t start = first * new_rate / rate;
    return Resampler()
        .convert(source.read(first, last).mean(1), static_cast<double>(rate),
                 static_cast<double>(new_rate), end - start)
        .slice(1, begin - start)
        .unsqueeze(1);
  };
  return {new_rate, ((length * new_rate) + rate - 1) / rate, resampled};
}

void SignalPair::for_each_stretch(
    std::int64_t most, const std::function<void(std::int64_t, std::int64_t)>& visit) const {
  const std::int64_t count = (length + most - 1) / most;
  for (std::int64_t stretch = 0; stretch < count; ++stretch)
    visit(length * stretch / count, length * (stretch + 1) / count);
}

SpooledAudio::SpooledAudio() : file_(make_scratch_file()) {}

void SpooledAudio::append(const Tensor& samples) {
  const Tensor frames = samples.detach().t().to(at::kCPU, at::kFloat).contiguous();
  write_scratch_file(*file_, {static_cast<const char*>(frames.const_data_ptr()), frames.nbytes()});
  channels_ = samples.size(0);
  length_ += samples.size(1);
}

Tensor SpooledAudio::read(std::int64_t begin, std::int64_t end) const {
  const Tensor frames = at::empty({end - begin, channels_}, at::kFloat);
  const std::int64_t frame_bytes = channels_ * frames.element_size();
  FileCursor cursor(file_);
  cursor.seek(begin * frame_bytes, SEEK_SET);
  cursor.read(frames.data_ptr(), (end - begin) * frame_bytes);
  cursor.check();
  return frames.t();
}

}  // namespace flowrun
