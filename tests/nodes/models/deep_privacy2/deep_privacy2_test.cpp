#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <cmath>

#include "nodes/layers/batch_deviation.h"
#include "nodes/layers/fir.h"
#include "nodes/models/deep_privacy2/blocks.h"
#include "runtime/tensor_match.h"
#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class DeepPrivacy2Ops : public testing::Test {
 protected:
  using Resampling = deep_privacy2::Resampling;

  void expect_case(const std::string& name, const std::function<Tensor(const Tensor&)>& op,
                   const TensorMap& parameters = {}) {
    SCOPED_TRACE(name);
    const Tensor x = vectors.variable(name + ".x");
    const Tensor y = op(x);
    EXPECT_MATCHES(y, vectors[name + ".y"], 2e-5);
    const Tensor sum = (y * vectors[name + ".grad_y"]).sum();
    EXPECT_MATCHES(gradient_of(sum, x), vectors[name + ".grad_x"], 2e-5);
    for (const auto& [parameter, tensor] : parameters)
      EXPECT_MATCHES(gradient_of(sum, tensor), vectors.under(name + ".grad.").at(parameter), 2e-5)
          << parameter;
  }

  const Vectors vectors{"deep_privacy2/ops"};
};

TEST_F(DeepPrivacy2Ops, ResamplingMatches) {
  const Tensor identity = at::eye(2, test_device()).view({2, 2, 1, 1});
  for (const auto& [way, resampling] :
       {std::pair("up", Resampling::up), {"down", Resampling::down}}) {
    const auto through = [way = resampling](const Tensor& weight) {
      return [=](const Tensor& x) { return deep_privacy2::convolve_resampling(x, weight, way); };
    };
    expect_case(std::string("fir_") + way, through(identity));
    for (const std::string kind : {"conv1_", "conv3_"}) {
      const Tensor weight = vectors.variable(kind + way + ".weight");
      expect_case(kind + way, through(weight / std::sqrt(weight[0].numel())), {{"weight", weight}});
    }
  }
  EXPECT_MATCHES(binomial_blur(at::ones({1, 1, 1, 1}), 3, 3)[0][0], vectors["filter"], 0);
}

TEST_F(DeepPrivacy2Ops, TheStyledConvolutionTheBatchStatisticAndThePasteMatch) {
  LayerHost host;
  const deep_privacy2::Conv conv(host.scope(), 2, 3,
                                 {.resampling = Resampling::up,
                                  .gain = std::sqrt(1.0 / 3),
                                  .clamp = 1.5,
                                  .normalizes = true,
                                  .style_width = 4});
  for (const auto& [name, tensor] : host.state()) tensor.set_data(vectors["styled." + name]);
  expect_case(
      "styled", [&](const Tensor& x) { return conv(x, vectors["styled.w"]); }, host.state());
  expect_case("mbstd", [](const Tensor& x) { return with_batch_deviation(x, 4); });
  expect_case("paste", [&](const Tensor& x) {
    return deep_privacy2::pasted(vectors["paste.condition"], vectors["paste.mask"], x, true);
  });
  const Tensor x = vectors.variable("paste.x");
  const Tensor without_hole =
      deep_privacy2::pasted(x.detach(), at::ones_like(vectors["paste.mask"]), x, true);
  EXPECT_EQ(gradient_of(without_hole.sum(), x).abs().max().item<double>(), 0);
}

class DeepPrivacy2Models : public testing::Test {
 protected:
  using List = Literal::List;

  /// With the tensors under `prefix`, and then those under `swapped`.
  static Tensor output(const Vectors& vectors, const std::string& prefix,
                       const Literal::Table& options, std::vector<NamedValue> inputs,
                       const std::string& swapped = {}, const std::string& port = {}) {
    const bool generates = prefix == "G.";
    DirectModel network(generates ? "deep_privacy2_generator" : "deep_privacy2_discriminator",
                        options);
    move_to_test_device(network.model());
    TensorMap weights = swapped.empty() ? TensorMap() : vectors.under(swapped);
    weights.merge(vectors.under(prefix));
    EXPECT_EQ(copy_matching(weights, network.model().state()).str(), "");
    for (const char* name : {"z", "condition", "mask"}) {
      if (generates || name[0] != 'z') inputs.push_back({name, vectors[std::string("in.") + name]});
    }
    return network.call("forward", inputs)[!port.empty() ? port
                                           : generates   ? "image"
                                                         : "score"]
        .tensor();
  }

  static Literal::Table with(Literal::Table options, const Literal::Table& more) {
    options.insert(options.end(), more.begin(), more.end());
    return options;
  }
};

TEST_F(DeepPrivacy2Models, TheFaceNetworksMatch) {
  const Vectors face("deep_privacy2/face_model");
  const Literal::Table d = {
      {"size", List{16, 16}}, {"width", 3}, {"max_multiplier", 4}, {"min_side", 4}};
  const Literal::Table g = with(d, {{"z_size", 6}, {"w_size", 8}});
  EXPECT_MATCHES(output(face, "G.", g, {}), face["out.img"], 2e-5);
  EXPECT_MATCHES(output(face, "G.", g, {}, "", "w"), face["out.w"], 2e-5);
  EXPECT_MATCHES(output(face, "G.", g, {{"truncation", 0.5}}).slice(0, 0, 2), face["out.img_trunc"],
                 2e-5);
  EXPECT_MATCHES(output(face, "D.", d, {{"image", face["in.img"]}}), face["out.score_real"], 2e-5);
  EXPECT_MATCHES(output(face, "D.", d, {{"image", face["out.img"]}}), face["out.score_fake"], 2e-5);
}

TEST_F(DeepPrivacy2Models, TheBodyNetworksMatchInAllVariants) {
  const Vectors body("deep_privacy2/body_model");
  const Literal::Table both = {{"size", List{36, 20}}, {"width", 2}, {"max_multiplier", 4}};
  const Literal::Table g =
      with(both, {{"z_size", 6}, {"w_size", 8}, {"clamp", 2}, {"extra_channels", 3}});
  const Literal::Table d = with(both, {{"clamp", 1}});
  const NamedValue cse{"extra", at::cat({body["in.embedding"], body["in.E_mask"]}, 1)};
  const NamedValue real{"image", body["in.img"]};
  std::vector<Tensor> maps;
  for (const Tensor& points : body["in.keypoints"].cpu().unbind()) {
    maps.push_back(DirectNode("keypoint_maps", {{"points", List{0, 5, 16}}})
                       .run({{"keypoints", points}, {"like", body["in.img"]}})["maps"]
                       .tensor());
  }
  EXPECT_MATCHES(output(body, "G.", g, {cse}), body["out.img"], 2e-5);
  EXPECT_MATCHES(output(body, "G.", with(g, {{"activated_skips", true}}), {cse}),
                 body["out.img_legacy"], 2e-5);
  EXPECT_MATCHES(
      output(body, "G.", g, {{"extra", at::stack(maps).to(test_device())}}, "G_keypoints."),
      body["out.img_keypoints"], 2e-5);
  EXPECT_MATCHES(output(body, "D.", d, {real}), body["out.score_real"], 2e-5);
  EXPECT_MATCHES(output(body, "D.", d, {{"image", body["out.img"]}}), body["out.score_fake"], 2e-5);
  EXPECT_MATCHES(output(body, "D.", with(d, {{"linear_skip", true}}), {real}),
                 body["out.score_linear_skip"], 2e-5);
  EXPECT_MATCHES(output(body, "D.", with(d, {{"extra_channels", 3}}), {real, cse}, "D_cse."),
                 body["out.score_cse"], 2e-5);
}

TEST_F(DeepPrivacy2Models, HaveThePublishedSizes) {
  const auto count = [](const std::string& network, const Literal::Table& options) {
    return DirectModel("deep_privacy2_" + network, options).count(ModelTensor::Role::parameter);
  };
  const Literal::Entry small{"size", List{128, 128}};
  const Literal::Entry tall{"size", List{288, 160}};
  EXPECT_EQ(count("generator", {}), 43'131'523);
  EXPECT_EQ(count("generator", {small, {"width", 128}, {"max_multiplier", 4}}), 42'569'987);
  EXPECT_EQ(count("generator", {tall, {"extra_channels", 17}}), 43'132'611);
  EXPECT_EQ(count("discriminator", {}), 48'973'841);
  EXPECT_EQ(count("discriminator", {small}), 41'190'161);
  EXPECT_EQ(count("discriminator", {tall}), 45'697'041);
  EXPECT_THAT(reported_errors("deep_privacy2_generator", {{"size", List{256, 200}}}),
              testing::HasSubstr("multiples of 32"));
}

}  // namespace
}  // namespace flowrun::test
