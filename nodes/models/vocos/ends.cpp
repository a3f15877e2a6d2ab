#include "nodes/models/vocos/ends.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "nodes/layers/padding.h"

namespace flowrun::vocos {
namespace {

constexpr double least_magnitude = 1e-7;
constexpr double most_magnitude = 100;

/// The windowed cosines and then the negated sines of all bins, as filters [2 * bins, 1, n_fft].
Tensor fourier_filters(const StftSettings& stft) {
  const Tensor angles = at::outer(at::arange((stft.n_fft / 2) + 1, at::kDouble),
                                  at::arange(stft.n_fft, at::kDouble)) *
                        (2 * std::numbers::pi / static_cast<double>(stft.n_fft));
  return (at::cat({angles.cos(), -angles.sin()}) * stft_window(stft, at::kCPU)).unsqueeze(1);
}

/// 0 for the first and the last bin, whose imaginary parts a GPU's inverse FFT would not ignore.
Tensor is_complex_bin(const StftSettings& stft, at::Device device) {
  return at::constant_pad_nd(at::ones({(stft.n_fft / 2) - 1}, device), {1, 1});
}

}  // namespace

LogMel::LogMel(const StftSettings& stft, const MelSettings& filters)
    : stft_(stft), filters_(filters) {
  declare(Timing::window(stft.n_fft, stft.hop, stft.padding));
}

Value LogMel::forward(const Value& input, const LayerCall& /*call*/) const {
  const Tensor audio = input.tensor().squeeze(1);
  const Tensor enough =
      pad_ends(audio, {.right = std::max<std::int64_t>(0, stft_.min_samples() - audio.size(1))});
  return to_mel(short_time_spectrum(enough, stft_).abs(), filters_)
      .clamp_min(least_magnitude)
      .log()
      .transpose(1, 2);
}

OnnxValue LogMel::to_onnx(const OnnxValue& input) const {
  const std::int64_t bins = (stft_.n_fft / 2) + 1;
  const OnnxValue missing = input.size(2)
                                .op("Neg")
                                .op("Add", {onnx_integers({stft_.min_samples()})})
                                .op("Max", {onnx_integers({0})});
  const OnnxValue parts =
      pad_ends(input.pad(2, onnx_integers({0}), missing), 1,
               {stft_.padding, stft_.padding, Padding::Mode::reflect})
          .op("Conv", {fourier_filters(stft_)}, {{"strides", std::vector{stft_.hop}}});
  const OnnxValue squares = parts.op("Mul", {parts});
  return squares.slice(1, 0, bins)
      .op("Add", {squares.slice(1, bins)})
      .op("Sqrt")
      .op("Conv", {mel_filters(filters_, at::kCPU).unsqueeze(2)})
      .op("Max", {least_magnitude})
      .op("Log");
}

FourierHead::FourierHead(const Scope& scope, std::int64_t width, const StftSettings& stft)
    : stft_(stft), linear_(scope / "out", width, stft.n_fft + 2) {
  const auto in_frames = [&](std::int64_t samples) {
    return static_cast<double>(samples) / static_cast<double>(stft.hop);
  };
  declare(scope, fmt::format("fourier_head {}, hop {}", stft.n_fft, stft.hop),
          {.upsampling = stft.hop,
           .past = in_frames(stft.n_fft - stft.padding),
           .future = in_frames(stft.padding + stft.hop - 1)});
}

Value FourierHead::forward(const Value& input, const LayerCall& /*call*/) const {
  const std::vector<Tensor> halves =
      linear_(input.tensor().transpose(1, 2)).to(at::kFloat).chunk(2, 2);
  // Limited before the exponential, which could overflow and make the gradient NaN.
  const Tensor magnitudes = halves[0].clamp_max(std::log(most_magnitude)).exp();
  const Tensor spectrum =
      at::complex(magnitudes * halves[1].cos(),
                  magnitudes * halves[1].sin() * is_complex_bin(stft_, magnitudes.device()));
  return inverse_spectrum(spectrum, stft_)
      .slice(1, 0, input.tensor().size(2) * stft_.hop)
      .unsqueeze(1);
}

OnnxValue FourierHead::to_onnx(const OnnxValue& input) const {
  const std::int64_t bins = (stft_.n_fft / 2) + 1;
  const OnnxValue both = linear_.to_onnx(input.permute({0, 2, 1})).permute({0, 2, 1});
  const OnnxValue magnitudes =
      both.slice(1, 0, bins).op("Min", {std::log(most_magnitude)}).op("Exp");
  const OnnxValue phases = both.slice(1, bins);
  const OnnxValue spectrum =
      magnitudes.op("Mul", {phases.op("Cos")})
          .op("Concat", {magnitudes.op("Mul", {phases.op("Sin")})}, {{"axis", 1}});
  // Each complex bin also stands for its mirror image.
  const Tensor shares =
      (1 + is_complex_bin(stft_, at::kCPU)).repeat({2}).view({-1, 1, 1}) / stft_.n_fft;
  const auto overlapped = [&](const OnnxValue& frames, const Tensor& filters) {
    return frames.op(
        "ConvTranspose", {filters},
        {{"strides", std::vector{stft_.hop}},
         {"pads", std::vector{stft_.padding, stft_.n_fft - stft_.hop - stft_.padding}}});
  };
  const OnnxValue ones = magnitudes.slice(1, 0, 1).op("Max", {1.0}).op("Min", {1.0});
  return overlapped(spectrum, fourier_filters(stft_) * shares)
      .op("Div", {overlapped(ones, stft_window(stft_, at::kCPU).square().view({1, 1, -1}))});
}

}  // namespace flowrun::vocos
