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
    const std::vector<std::int64_t> lengths =
        value.is_audio() ? valid_lengths(value) : std::vector(audio.size(0), audio.size(2));
    std::vector<std::int64_t> frames;
    for (const std::int64_t length : lengths) frames.push_back(frames_in(length));
    // Padding costs a CPU its share of the work, and a GPU less than more launches would.
    call.ports.out("features", audio.is_cpu() ? encoded_by_length(audio, lengths)
                                              : encoded_with_masks(audio, lengths));
    call.ports.out("frames", at::tensor(frames, at::kLong));
  }

 private:
  [[nodiscard]] Tensor encoded_with_masks(Tensor audio,
                                          const std::vector<std::int64_t>& lengths) const {
    std::vector<std::int64_t> counts;
    for (const std::int64_t length : lengths)
      counts.insert(counts.end(), {length, padded_length(length), frames_in(length)});
    const std::vector<Tensor> own =
        to_device(at::tensor(counts).view({-1, 3}), audio.device()).unbind(1);
    const Tensor heard = first_places(own[0], audio.size(2)).transpose(1, 2);
    if (normalizes_) {
      const auto mean = [&](const Tensor& all) {
        return (all * heard).sum(2, /*keepdim=*/true) / own[0].view({-1, 1, 1});
      };
      audio = audio - mean(audio);
      audio = audio * (mean(audio.square()) + 1e-7).rsqrt();
    }
    const Tensor frames = front_end_(
        at::constant_pad_nd(audio * heard, {0, padded_length(audio.size(2)) - audio.size(2)}),
        own[1]);
    const Tensor valid = first_places(own[2], frames.size(1));
    return transformer_(frames, depth_, valid).to(at::kFloat) * valid;
  }

  [[nodiscard]] Tensor encoded_by_length(const Tensor& audio,
                                         const std::vector<std::int64_t>& lengths) const {
    std::map<std::int64_t, std::vector<std::int64_t>> by_length;
    for (std::int64_t item = 0; item < std::ssize(lengths); ++item)
      by_length[lengths[item]].push_back(item);
    Tensor features;
    for (const auto& [length, items] : by_length) {
      const Tensor rows = at::tensor(items, at::kLong);
      const Tensor part = encoded(audio.index_select(0, rows).narrow(2, 0, length)).to(at::kFloat);
      // As long as the padded batch would give, so that all ranks agree on the shape.
      if (!features.defined())
        features = part.new_zeros({audio.size(0), frames_in(audio.size(2)), part.size(2)});
      features.narrow(1, 0, part.size(1)).index_copy_(0, rows, part);
    }
    return features;
  }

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
