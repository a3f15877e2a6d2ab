#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "nodes/layers/full_precision.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class RandomFeaturesNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "random_features",
            .help =
                "Image features from three layers of fixed random filters: the same in every run, "
                "and no download.",
            .inputs = {{"image", "[batch, 3, height, width], from -1 to 1"}},
            .outputs = per_item({{"pooled", "[batch, 56]: each map's mean, for `frechet`"},
                                 {"maps", "A list of three, for `perceptual_distance`"}}),
            .placement = Placement::step};
  }

  explicit RandomFeaturesNode(const NodeSetup& setup) {
    std::int64_t in = 3;
    for (const std::int64_t out : {8, 16, 32}) {
      const Tensor drawn = Random(0).at("random_features").at(out).normal({out, in, 3, 3});
      // Filters without a mean answer to edges and texture, and not mostly to brightness.
      const Tensor centred = drawn - drawn.mean({2, 3}, /*keepdim=*/true) * 0.8;
      filters_.push_back((centred * (4 / std::sqrt(9 * in))).to(setup.device));
      in = out;
    }
  }

  void run(Call& call) override {
    const FullPrecision full_precision;
    Tensor signal = call.in("image").tensor();
    if (signal.dim() != 4 || signal.size(1) != 3 || !signal.is_floating_point())
      throw InputError("it takes [batch, 3, height, width], as `normalize_image` yields it");
    std::vector<Tensor> maps;
    std::vector<Tensor> means;
    for (const Tensor& filter : filters_) {
      maps.push_back(at::conv2d(signal, filter, {}, 1, 1).relu());
      means.push_back(maps.back().flatten(2).mean(2));
      signal = at::avg_pool2d(maps.back(), 2, 2, 0, /*ceil_mode=*/true);
    }
    call.out("pooled", at::cat(means, 1));
    call.out("maps", maps);
  }

 private:
  std::vector<Tensor> filters_;
};

class PerceptualDistanceNode : public Node {
 public:
  static NodeSpec spec() {
    const char* const maps =
        "Feature maps [batch, channels, ...] of any frozen model, or a list of them";
    return {.type = "perceptual_distance",
            .help =
                "LPIPS with equal weights: the squared distance between unit feature vectors, "
                "averaged over "
                "places and summed over layers.",
            .inputs = {{"a", maps}, {"b", maps}},
            .outputs = per_item({{"distance", "[batch]"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const std::vector<Tensor> one = call.in("a").tensors();
    const std::vector<Tensor> other = call.in("b").tensors();
    const auto same_shape = [](const Tensor& a, const Tensor& b) {
      return a.dim() >= 2 && a.sizes() == b.sizes();
    };
    if (one.empty() || !std::ranges::equal(one, other, same_shape))
      throw InputError("the two inputs must have the same layers, each [batch, channels, ...]");
    const auto unit = [](const Tensor& map) {
      const Tensor vectors = map.to(at::kFloat).reshape({map.size(0), map.size(1), -1});
      return vectors / (at::linalg_vector_norm(vectors, 2, {1}, /*keepdim=*/true) + 1e-10);
    };
    std::vector<Tensor> distances;
    for (std::size_t layer = 0; layer < one.size(); ++layer)
      distances.push_back((unit(one[layer]) - unit(other[layer])).square().sum(1).mean(1));
    call.out("distance", at::stack(distances).sum(0));
  }
};

const Register<RandomFeaturesNode> random_features_type;
const Register<PerceptualDistanceNode> perceptual_distance_type;

}  // namespace
}  // namespace flowrun
