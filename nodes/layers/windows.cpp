#include "nodes/layers/windows.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace flowrun {

Tensor appended(const Tensor& signal, const Tensor& more) {
  if (!signal.defined() || !more.defined()) return signal.defined() ? signal : more;
  // Channels stay last in memory, where the convolutions want them.
  return at::cat({signal.transpose(-1, -2), more.transpose(-1, -2)}, -2).transpose(-1, -2);
}

Tensor run_in_windows(const std::function<Tensor(const Tensor&)>& layers, const Windows& windows,
                      const Tensor& piece, Stream& stream, const std::string& key) {
  Tensor& kept = stream.memory[key + ".input"];
  Tensor& kept_lead = stream.memory[key + ".lead"];
  Tensor input = appended(kept, piece);
  if (!input.defined()) return {};
  // The frames at the input's start that are only context: their outputs have been given.
  std::int64_t lead = kept_lead.defined() ? kept_lead.item<std::int64_t>() : 0;
  Tensor output;
  const std::int64_t ready = (input.size(-1) / windows.input_frame) - windows.context - lead;
  if (ready > 0 && !stream.ends) {
    const Tensor window =
        input.slice(-1, 0, (lead + ready + windows.context) * windows.input_frame);
    output = layers(window).narrow(-1, lead * windows.output_frame, ready * windows.output_frame);
    const std::int64_t dropped = std::max<std::int64_t>(0, lead + ready - windows.context);
    input = input.slice(-1, dropped * windows.input_frame);
    lead += ready - dropped;
  }
  if (stream.ends) return layers(input).slice(-1, lead * windows.output_frame);
  kept = input.clone();
  kept_lead = at::scalar_tensor(lead, at::kLong);
  return output;
}

}  // namespace flowrun
