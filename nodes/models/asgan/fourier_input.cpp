#include "nodes/models/asgan/fourier_input.h"

#include <ATen/ATen.h>

#include <cmath>
#include <numbers>

#include "nodes/layers/full_precision.h"
#include "nodes/models/asgan/common.h"

namespace flowrun::asgan {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr double sg3_bandwidth = 2;

Linear wave_affine(const Scope& scope, const Options& options, bool turns) {
  const std::vector<std::int64_t> shape = {turns ? 4 : 1, options.integer("w_size")};
  ConvWeightSettings settings = style_weights(options);
  settings.initial_weight =
      turns || settings.equalized ? at::zeros(shape) : 0.02 * scope.random("weight").normal(shape);
  if (turns) settings.initial_bias = at::tensor({1.0F, 0.0F, 0.0F, 0.0F});
  return {scope, shape[1], shape[0], settings};
}

Linear wave_mix(const Scope& scope, const Options& options, bool turns) {
  const std::int64_t size = options.integer("fourier_size");
  ConvWeightSettings settings = style_weights(options, {.bias = false});
  if (!turns && !settings.equalized) {
    const double xavier_bound = std::sqrt(3.0 / static_cast<double>(size));
    settings.initial_weight =
        scope.random("weight").uniform({size, size}, -xavier_bound, xavier_bound);
  }
  return {scope, size, size, settings};
}

}  // namespace

FourierInput::FourierInput(const Scope& scope, const Options& options, std::int64_t frames)
    : frames_(frames),
      turns_(options.text("fourier") == "sg3"),
      affine_(wave_affine(scope / "affine", options, turns_)),
      mix_(wave_mix(scope / "mlp", options, turns_)) {
  const std::int64_t size = options.integer("fourier_size");
  if (!turns_) {
    const Tensor drawn = scope.random("B").normal({size}) * options.number("fourier_spread");
    frequencies_ = scope.buffer("B", drawn.index_select(0, drawn.abs().argsort()));
    return;
  }
  const Tensor drawn = scope.random("freqs").normal({size, 2});
  const Tensor radii = drawn.norm(2, {1}, /*keepdim=*/true);
  const Tensor on_disc = sg3_bandwidth * (radii.square() / -4).exp() * drawn / radii;
  frequencies_ = scope.buffer("freqs", on_disc.index_select(0, radii.flatten().argsort()));
  phases_ = scope.buffer("phases", scope.random("phases").uniform({size}, -0.5, 0.5));
  // Only so that published weights load.
  static_cast<void>(scope.buffer("transform", at::eye(3)));
}

Tensor FourierInput::operator()(const Tensor& w) const {
  const FullPrecision full_precision;
  const Tensor motion = affine_(w).unsqueeze(1);
  return mix_(turns_ ? turned_waves(motion) : shifted_waves(motion));
}

Tensor FourierInput::shifted_waves(const Tensor& shift) const {
  const Tensor times = at::linspace(0, 1, frames_, shift.options()).unsqueeze(1);
  return (full_turn * ((frequencies_ * times) + shift)).sin();
}

Tensor FourierInput::turned_waves(const Tensor& motion) const {
  const Tensor scaled = motion / motion.narrow(2, 0, 2).norm(2, {2}, /*keepdim=*/true);
  const std::vector<Tensor> parts = scaled.split(1, 2);
  const Tensor& cosine = parts[0];
  const Tensor& sine = parts[1];
  const Tensor along = (frequencies_.select(1, 0) * cosine) + (frequencies_.select(1, 1) * sine);
  const Tensor across = (frequencies_.select(1, 1) * cosine) - (frequencies_.select(1, 0) * sine);
  const Tensor times = ((2 * at::arange(frames_, motion.options()) + 1) / frames_ - 1).unsqueeze(1);
  // Turning keeps a frequency's length, so the amplitudes need no tape.
  const double headroom = (static_cast<double>(frames_) / 4) - sg3_bandwidth;
  const Tensor amplitudes =
      (1 - ((frequencies_.norm(2, {1}) - sg3_bandwidth) / headroom)).clamp(0, 1);
  return amplitudes *
         (full_turn * ((along * (times - parts[2])) - (across * parts[3]) + phases_)).sin();
}

}  // namespace flowrun::asgan
