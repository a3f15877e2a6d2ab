#include "nodes/loss/comparison.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"

namespace flowrun {

Comparison::Comparison(const Ports& ports) {
  const Value& real_in = ports.in("real");
  const Value& fake_in = ports.in("fake");
  const bool same_shape = real_in.is_tensor() && fake_in.is_tensor() &&
                          real_in.tensor().sizes() == fake_in.tensor().sizes();
  const bool rates_differ =
      real_in.is_audio() && fake_in.is_audio() && real_in.audio().rate != fake_in.audio().rate;
  if (!same_shape || rates_differ) {
    throw InputError(
        fmt::format("'real' is {}, but 'fake' is {}; wire two tensors of one shape and rate",
                    real_in.describe(), fake_in.describe()));
  }
  real = real_in.tensor().to(at::kFloat);
  fake = fake_in.tensor().to(at::kFloat);
  lengths = real_in.lengths().shared_with(fake_in.lengths());
  if (fake_in.is_audio()) audio.rate = fake_in.audio().rate;
  if (real_in.is_audio()) audio.rate = real_in.audio().rate;
  if (lengths) audio.lengths = lengths.per_item(real.size(0));
}

std::int64_t Comparison::rate() const {
  if (audio.rate == 0) {
    throw InputError(
        "neither 'real' nor 'fake' carries a sample rate; wire 'real' to the audio of a batch");
  }
  return audio.rate;
}

}  // namespace flowrun
