#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

#include "nodes/eval/frame_pairs.h"
#include "nodes/layers/full_precision.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

// Nodes that compare one batch's real and generated frames by their cosine distances.
namespace flowrun {
namespace {

/// Takes the same rows of two sets that are equally large.
class FramePicker {
 public:
  static OptionSpec option() {
    return {.name = "pick",
            .kind = OptionKind::text,
            .help = "Which frames it takes when there are too many",
            .default_value = "random",
            .choices = {"random", "first"}};
  }

  explicit FramePicker(const Options& options) : at_random_(options.text("pick") == "random") {}

  /// Scaled to unit length.
  [[nodiscard]] FramePair pick(const FramePair& frames, std::int64_t most,
                               const Random& order) const {
    return {rows_of(frames.real, most, order), rows_of(frames.fake, most, order)};
  }

 private:
  [[nodiscard]] Tensor rows_of(const Tensor& frames, std::int64_t most, const Random& order) const {
    std::vector<std::int64_t> rows(std::min(most, frames.size(0)));
    for (std::int64_t row = 0; row < std::ssize(rows); ++row)
      rows[row] = at_random_ ? order.shuffled(row, frames.size(0)) : row;
    const Tensor picked =
        frames.index_select(0, to_device(at::tensor(rows, at::kLong), frames.device()));
    return picked / picked.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-8);
  }

  bool at_random_;
};

Tensor cosine_distances(const Tensor& unit_rows, const Tensor& unit_columns) {
  const FullPrecision full_precision;
  return 1 - unit_rows.mm(unit_columns.t());
}

class NearestFramesNode : public Node {
 public:
  static NodeSpec spec() {
    constexpr Range count = between(1, 16'384);
    return comparing_frames(
        {.type = "nearest_frames",
         .help = "Tells how close real and fake frames lie, by 1 - their cosine similarity.",
         .outputs = replicated(
             {{"from_fake", "The distance from each fake frame to the nearest real one"},
              {"from_real", "The distance from each real frame to the nearest fake one"},
              {"fake_share", "The share of fakes among real frames' neighbours; 0.5 is ideal"},
              {"real_share", "The share of real frames among fakes' neighbours"}}),
         .options = {
             {"frames", OptionKind::integer, "The distances use this many frames of each kind",
              1000, count},
             {"share_frames", OptionKind::integer, "The shares use this many frames of each kind",
              500, count},
             {"neighbours", OptionKind::integer, "Each frame has this many neighbours", 100, count},
             FramePicker::option()}});
  }

  explicit NearestFramesNode(const NodeSetup& setup)
      : picker_(setup.options),
        frames_(setup.options.integer("frames")),
        share_frames_(setup.options.integer("share_frames")),
        neighbours_(setup.options.integer("neighbours")) {}

  void run(Call& call) override {
    const FramePair all = frames_of(call);
    const FramePair many = picker_.pick(all, frames_, call.random());
    const Tensor distances = cosine_distances(many.fake, many.real);
    call.out("from_fake", distances.amin(1));
    call.out("from_real", distances.amin(0));
    const std::int64_t each = std::min({share_frames_, all.real.size(0), all.fake.size(0)});
    const FramePair few = picker_.pick(all, each, call.random());
    call.out("fake_share", share_of_others(few.real, few.fake));
    call.out("real_share", share_of_others(few.fake, few.real));
  }

 private:
  [[nodiscard]] Tensor share_of_others(const Tensor& own, const Tensor& others) const {
    const std::int64_t count = own.size(0);
    const Tensor distances = cosine_distances(own, at::cat({own, others}));
    distances.diagonal().fill_(std::numeric_limits<float>::infinity());
    const std::int64_t neighbours = std::min(neighbours_, count);
    const Tensor nearest = std::get<1>(distances.topk(neighbours, 1, /*largest=*/false));
    return (nearest >= count).sum(1).mean(at::kFloat) / neighbours;
  }

  FramePicker picker_;
  std::int64_t frames_;
  std::int64_t share_frames_;
  std::int64_t neighbours_;
};

class FrameDriftNode : public Node {
 public:
  static NodeSpec spec() {
    return comparing_frames(
        {.type = "frame_drift",
         .help = "Quick signs of a generator that drifts from its data; all are 0 at best.",
         .outputs = replicated(
             {{"means", "The mean squared difference of the features' means"},
              {"deviations", "The mean squared difference of the features' standard deviations"},
              {"distances",
               "(FF - RR)^2 + (RF - RR)^2, of the mean cosine distances within and between "
               "fake and real frames"}}),
         .options = {{"frames", OptionKind::integer,
                      "`distances` uses this many frames of each kind", 75, between(1, 16'384)},
                     FramePicker::option()}});
  }

  explicit FrameDriftNode(const NodeSetup& setup)
      : picker_(setup.options), frames_(setup.options.integer("frames")) {}

  void run(Call& call) override {
    const FramePair all = frames_of(call);
    const auto deviation = [](const Tensor& frames) {
      return ((frames - frames.mean(0)).square().sum(0) / (frames.size(0) - 1)).sqrt();
    };
    call.out("means", (all.real.mean(0) - all.fake.mean(0)).square().mean());
    call.out("deviations", (deviation(all.real) - deviation(all.fake)).square().mean());
    const auto [real, fake] = picker_.pick(all, frames_, call.random());
    const Tensor among_real = cosine_distances(real, real).mean();
    call.out("distances", (cosine_distances(fake, fake).mean() - among_real).square() +
                              (cosine_distances(real, fake).mean() - among_real).square());
  }

 private:
  FramePicker picker_;
  std::int64_t frames_;
};

const Register<NearestFramesNode> nearest_frames_type;
const Register<FrameDriftNode> frame_drift_type;

}  // namespace
}  // namespace flowrun
