#include <ATen/ATen.h>
#include <fmt/format.h>

#include <numbers>

#include "nodes/layers/learned_fourier.h"
#include "nodes/models/jen1/blocks.h"
#include "nodes/models/jen1/spec.h"
#include "nodes/models/shaped_input.h"
#include "runtime/registry.h"

namespace flowrun::jen1 {
namespace {

/// GELU(Linear(Fourier features of t)).
class TimeEmbedding {
 public:
  TimeEmbedding(const Scope& scope, std::int64_t half, std::int64_t out)
      : features_(scope / 0 / 0, half), linear_(scope / 0 / 1, (2 * half) + 1, out) {}

  Tensor operator()(const Tensor& t) const { return at::gelu(linear_(features_(t))); }

 private:
  LearnedFourier features_;
  Linear linear_;
};

/// Residual blocks, and then a transformer if the level has one.
struct Stage {
  std::vector<ResBlock> blocks = {};
  std::optional<Transformer> transformer = {};
};

struct Level {
  Conv1d downsample;
  Stage down;
  Stage up;
  Upsample upsample;
};

/// Upsampling may give a few frames more than the way down had.
Tensor cropped_like(const Tensor& signal, const Tensor& like, bool causal) {
  const std::int64_t length = like.size(-1);
  return signal.narrow(-1, causal ? 0 : (signal.size(-1) - length) / 2, length);
}

class Unet : public Model {
 public:
  static ModelSpec spec() { return unet_spec(); }

  Unet(const Options& options, const Random& random)
      : root_(*this, random),
        latent_(options.integer("latent")),
        context_(options.integer("context")),
        time_width_(4 * options.integer("width")),
        to_time_(root_ / "to_time", options.integer("width") / 2, time_width_),
        mapping1_(root_ / "to_mapping" / 0, time_width_, time_width_),
        mapping2_(root_ / "to_mapping" / 2, time_width_, time_width_),
        to_time_token_(root_ / "to_time_embedding", options.integer("width") / 2,
                       options.integer("text_width")),
        to_in_(root_ / "to_in" / "block", latent_ + context_, width_at(options, 0), 1, time_width_),
        to_out_(root_ / "to_out" / "block", width_at(options, 0), latent_, 1, time_width_) {
    null_tokens_ = Embedding(root_ / "fixed_embedding" / "embedding",
                             options.integer("text_length") + 1, options.integer("text_width"))
                       .table();
    const std::int64_t levels = std::ssize(options.integers("factors"));
    for (std::int64_t level = 0; level < levels; ++level)
      add_level(options, level, root_ / "downsamples" / level,
                root_ / "upsamples" / (levels - 1 - level));
    const std::int64_t width = width_at(options, levels);
    for (const char* name : {"pre_block", "post_block"}) {
      bottleneck_.blocks.emplace_back(root_ / "bottleneck" / name, width, width,
                                      options.integer("groups"), time_width_);
    }
    bottleneck_.transformer = transformer_of(options, levels - 1, root_ / "bottleneck");
  }

  void call(MethodCall& call) override {
    Ports& ports = call.ports;
    Tensor x = shaped_input(ports, "x", {-1, latent_, -1});
    const std::int64_t items = x.size(0);
    if (context_ > 0 || !ports.in("context").absent())
      x = at::cat({x, shaped_input(ports, "context", {items, context_, x.size(2)})}, 1);
    Guide guide = guide_from(ports, x);
    const Tensor null = null_tokens_.narrow(0, 0, guide.tokens.size(1)).expand_as(guide.tokens);
    if (!ports.in("drop").absent()) {
      const Tensor dropped = per_item_input(ports, "drop", x).to(at::kBool).reshape({-1, 1, 1});
      guide.tokens = at::where(dropped, null, guide.tokens);
    }
    if (!ports.in("with_null").truth()) {
      ports.out("y", run(x, guide));
      return;
    }
    for (Tensor* shared : {&x, &guide.time, &guide.token_mask})
      *shared = at::cat({*shared, *shared});
    guide.tokens = at::cat({guide.tokens, null});
    const std::vector<Tensor> both = run(x, guide).chunk(2);
    ports.out("y", both[0]);
    ports.out("null", both[1]);
  }

 private:
  static std::int64_t width_at(const Options& options, std::int64_t level) {
    return options.integer("width") * options.integers("multipliers")[level];
  }

  static std::optional<Transformer> transformer_of(const Options& options, std::int64_t level,
                                                   const Scope& scope) {
    const std::int64_t depth = options.integers("attentions")[level];
    if (depth == 0) return std::nullopt;
    return Transformer(
        scope / "transformer", width_at(options, level + 1), depth,
        {options.integer("heads"), options.integer("feed_forward"), options.integer("text_width")});
  }

  void add_level(const Options& options, std::int64_t level, const Scope& down, const Scope& up) {
    const std::int64_t outer = width_at(options, level);
    const std::int64_t inner = width_at(options, level + 1);
    const std::int64_t factor = options.integers("factors")[level];
    const std::int64_t blocks = options.integers("blocks")[level];
    const std::int64_t groups = options.integer("groups");
    Level built{{down / "downsample" / "conv",
                 {.in = outer, .out = inner, .kernel = (2 * factor) + 1, .stride = factor}},
                {.transformer = transformer_of(options, level, down)},
                {.transformer = transformer_of(options, level, up)},
                {up / "upsample", inner, outer, factor}};
    for (std::int64_t block = 0; block < blocks; ++block)
      built.down.blocks.emplace_back(down / "blocks" / block, inner, inner, groups, time_width_);
    for (std::int64_t block = 0; block < blocks + (built.down.transformer ? 1 : 0); ++block)
      built.up.blocks.emplace_back(up / "blocks" / block, 2 * inner, inner, groups, time_width_);
    levels_.push_back(std::move(built));
  }

  [[nodiscard]] Guide guide_from(const Ports& ports, const Tensor& x) const {
    const Tensor tokens = shaped_input(ports, "tokens", {x.size(0), -1, null_tokens_.size(1)});
    if (tokens.size(1) >= null_tokens_.size(0)) {
      throw InputError(fmt::format("it got {} tokens, but its text_length is {}; raise that",
                                   tokens.size(1), null_tokens_.size(0) - 1));
    }
    const Tensor mask = ports.in("mask").absent()
                            ? tokens.new_ones(tokens.sizes().slice(0, 2))
                            : shaped_input(ports, "mask", tokens.sizes().slice(0, 2));
    const Tensor t = per_item_input(ports, "t", x);
    return {.time = at::silu(at::gelu(mapping2_(at::gelu(mapping1_(to_time_(t)))))),
            .tokens = at::cat({tokens, to_time_token_(t).unsqueeze(1).to(tokens.dtype())}, 1),
            .token_mask = at::constant_pad_nd(mask.to(at::kFloat), {0, 1}, 1).unsqueeze(-1),
            .causal = ports.in("causal").truth()};
  }

  [[nodiscard]] Tensor run(const Tensor& input, const Guide& guide) const {
    const Tensor entry = to_in_(input, guide);
    Tensor x = entry;
    std::vector<Tensor> skips;
    for (const Level& level : levels_) {
      x = level.downsample.same(x, guide.causal);
      for (const ResBlock& block : level.down.blocks) skips.push_back(x = block(x, guide));
      if (level.down.transformer) skips.push_back(x = (*level.down.transformer)(x, guide));
    }
    x = bottleneck_.blocks[0](x, guide);
    if (bottleneck_.transformer) x = (*bottleneck_.transformer)(x, guide);
    x = bottleneck_.blocks[1](x, guide);
    for (std::size_t index = levels_.size(); index-- > 0;) {
      const Level& level = levels_[index];
      for (const ResBlock& block : level.up.blocks) {
        const Tensor skip = skips.back() / std::numbers::sqrt2;
        skips.pop_back();
        // Joined with the channels last in memory, as the convolutions want them.
        const Tensor joined = at::cat({cropped_like(x, skip, guide.causal).mT(), skip.mT()}, 2);
        x = block(joined.mT(), guide);
      }
      if (level.up.transformer) x = (*level.up.transformer)(x, guide);
      x = level.upsample(x, guide.causal);
    }
    return to_out_(cropped_like(x, entry, guide.causal) + entry, guide);
  }

  Scope root_;
  std::int64_t latent_;
  std::int64_t context_;
  std::int64_t time_width_;
  TimeEmbedding to_time_;
  Linear mapping1_;
  Linear mapping2_;
  TimeEmbedding to_time_token_;
  ResBlock to_in_;
  ResBlock to_out_;
  Tensor null_tokens_;
  std::vector<Level> levels_;
  Stage bottleneck_;
};

const Register<Unet> unet_type;

}  // namespace
}  // namespace flowrun::jen1
