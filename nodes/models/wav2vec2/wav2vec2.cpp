#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>

#include "nodes/audio/signal/items.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/wav2vec2/network.h"
#include "nodes/models/wav2vec2/spec.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun::wav2vec2 {
namespace {

class Encoder : public Model {
 public:
  static ModelSpec spec() { return encoder_spec(); }

  Encoder(const Options& options, const Random& random)
      : rate_(options.integer("sample_rate")),
        normalizes_(options.flag("normalize")),
        padding_(options.text("padding")),
        front_end_(Scope(*this, random), options),
        transformer_(Scope(*this, random) / "encoder", options),
        hop_(front_end_.timing().stride),
        window_(hop_ + std::llround(front_end_.timing().future)) {
    if (options.has("layer")) depth_ = options.integer("layer");
  }

  void call(MethodCall& call) override {
    const Value& value = call.ports.in("audio");
    const Tensor audio = audio_input(value, 1, rate_);
    std::map<std::int64_t, std::vector<std::int64_t>> by_length;
    std::vector<std::int64_t> frames;
    for (const std::int64_t length :
         value.is_audio() ? valid_lengths(value) : std::vector(audio.size(0), audio.size(2))) {
      by_length[length].push_back(std::ssize(frames));
      frames.push_back(frames_in(length));
    }
    Tensor features;
    for (const auto& [length, items] : by_length) {
      const Tensor rows = to_device(at::tensor(items, at::kLong), audio.device());
      const Tensor part = encoded(audio.index_select(0, rows).narrow(2, 0, length)).to(at::kFloat);
      // As long as the padded batch would give, so that all ranks agree on the shape.
      if (!features.defined())
        features = part.new_zeros({audio.size(0), frames_in(audio.size(2)), part.size(2)});
      features.narrow(1, 0, part.size(1)).index_copy_(0, rows, part);
    }
    call.ports.out("features", features);
    call.ports.out("frames", at::tensor(frames, at::kLong));
  }

 private:
  /// Any item gives at least one frame.
  [[nodiscard]] std::int64_t padded_length(std::int64_t samples) const {
    if (padding_ == "frames") return std::max(samples, ((samples - 1) / hop_ * hop_) + window_);
    return std::max(window_, samples);
  }

  [[nodiscard]] std::int64_t frames_in(std::int64_t samples) const {
    return ((padded_length(samples) - window_) / hop_) + 1;
  }

  [[nodiscard]] Tensor encoded(Tensor audio) const {
    if (normalizes_) audio = at::layer_norm(audio, {audio.size(2)}, {}, {}, 1e-7);
    const Tensor padded =
        at::constant_pad_nd(audio, {0, padded_length(audio.size(2)) - audio.size(2)});
    return transformer_(front_end_(padded), depth_);
  }

  std::int64_t rate_;
  bool normalizes_;
  std::string padding_;
  std::optional<std::int64_t> depth_;
  FrontEnd front_end_;
  Transformer transformer_;
  std::int64_t hop_;
  std::int64_t window_;  ///< The samples that one frame reads.
};

const Register<Encoder> encoder_type;

}  // namespace
}  // namespace flowrun::wav2vec2
