#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <torch/csrc/autograd/autograd.h>

#include "core/read/toml.h"
#include "nodes/loss/losses.h"
#include "nodes/models/asgan/common.h"
#include "nodes/models/asgan/spec.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

Literal::Table asgan_options(const std::string& keys) {
  Report unheard = Report::muted();
  return parse_toml_value("{" + keys + "}", {}, unheard).value_or(Literal()).as<Literal::Table>();
}

TensorMap tensors_ending(const Model& model, const std::string& suffix) {
  TensorMap tensors = model.state();
  std::erase_if(tensors, [&](const auto& entry) { return !entry.first.ends_with(suffix); });
  return tensors;
}

void expect_generator_matches(const std::string& file, const std::string& options) {
  constexpr double tolerance = 1e-4;
  const Vectors vectors("asgan/" + file);
  DirectModel g("asgan_generator", asgan_options(options));
  EXPECT_MATCHES(vectors.under("g."), tensors_ending(g.model(), "_filter"), 5e-6);
  vectors.load("g.", g.model());
  const Value z = vectors["in.z"];
  EXPECT_MATCHES(g.call("forward", {{"z", z}})["features"].tensor(), vectors["out.eval"],
                 tolerance);
  EXPECT_MATCHES(g.call("synthesize", {{"w", vectors["in.w_per_layer"]}})["features"].tensor(),
                 vectors["out.eval_per_layer_w"], tolerance);
  EXPECT_MATCHES(g.call("map", {{"z", z}})["w"].tensor(), vectors["mid.w"], tolerance);

  PortValues trained = g.call("forward", {{"z", z}}, /*training=*/true);
  const std::vector<Tensor> hidden = trained["hidden"].tensors();
  EXPECT_MATCHES(trained["features"].tensor(), vectors["out.train"], tolerance);
  EXPECT_MATCHES(hidden[0], vectors["mid.ff"], tolerance);
  for (const auto& [layer, expected] : vectors.under("mid.layers."))
    EXPECT_MATCHES(hidden.at(std::stoi(layer) + 1).transpose(1, 2), expected, tolerance) << layer;
  EXPECT_MATCHES(g.model().state(), vectors.under("after.g."), tolerance);
  EXPECT_MATCHES(g.gradients((trained["features"].tensor() * vectors["in.cotangent"]).sum()),
                 vectors.under("grad.g."), tolerance);
}

TEST(AsganGenerator, MatchesTheReferenceWithSg3Features) {
  expect_generator_matches("generator_sg3",
                           "z_size=6, w_size=8, fourier_size=12, feature_size=5, frames=24, "
                           "layers=[[8,3,6], [7,3,6], [6,3,12], [6,5,24], [5,3,24]]");
}

TEST(AsganGenerator, MatchesTheReferenceWithPlainFeatures) {
  expect_generator_matches(
      "generator_plain",
      "z_size=6, w_size=7, mapping_layers=2, fourier='plain', fourier_size=8, "
      "feature_size=5, frames=12, layers=[[7,3,3], [6,3,6], [6,3,12], [4,3,12]]");
}

TEST(AsganGenerator, MatchesTheReferenceWithoutEqualizing) {
  expect_generator_matches("generator_noneq",
                           "z_size=6, w_size=7, fourier_size=6, feature_size=4, frames=24, "
                           "equalized=false, layers=[[6,5,12], [5,3,24], [4,3,24]]");
}

TEST(AsganFilters, MatchTheReference) {
  constexpr double tolerance = 5e-6;
  const Vectors vectors("asgan/filters");
  const Literal::Table narrow = asgan_options(
      "z_size=2, w_size=2, fourier_size=2, feature_size=2, "
      "layers=[[2,3,6,5], [2,3,12,4], [2,3,24,3], [2,3,48,2]]");
  const std::vector<double> cutoffs =
      asgan::layer_cutoffs(options_with(asgan::generator_spec().options, narrow));
  EXPECT_MATCHES(at::tensor(cutoffs), vectors["out.cutoffs"], tolerance);
  EXPECT_MATCHES(DirectModel("asgan_generator", narrow).model().state(), vectors.under("g."),
                 tolerance);
  const DirectModel d("asgan_discriminator",
                      asgan_options("feature_size=2, width=2, stages=[1,1]"));
  EXPECT_MATCHES(d.model().state()["layers.0.resampler.down_lpf_filter"],
                 vectors["out.d_skip_filter"], tolerance);
  EXPECT_MATCHES(d.model().state()["layers.0.lpf.up_lpf_filter"], vectors["out.d_main_filter"],
                 tolerance);

  LayerHost host;
  const asgan::Resampler resampler(host.scope(), {4, cutoffs[5]}, {2, cutoffs[6]});
  const Tensor x = vectors["in.x"].cpu().transpose(1, 2);
  EXPECT_MATCHES(resampler.up(x).transpose(1, 2), vectors["out.up"], tolerance);
  EXPECT_MATCHES(resampler.down(x).transpose(1, 2), vectors["out.down"], tolerance);
}

Tensor logistic_loss(const Tensor& logits, Verdict wanted) {
  return adversarial_loss({logits}, AdversarialKind::logistic, wanted);
}

/// Zeros where the loss does not depend on a parameter.
TensorMap gradients_or_zeros(const Tensor& loss, const Model& model) {
  TensorMap by_name;
  for (const auto& [name, tensor, role] : model.tensors()) {
    if (role != ModelTensor::Role::parameter) continue;
    const Tensor gradient = torch::autograd::grad({loss}, {tensor}, {}, /*retain_graph=*/true,
                                                  /*create_graph=*/false, /*allow_unused=*/true)[0];
    by_name[name] = gradient.defined() ? gradient : at::zeros_like(tensor);
  }
  return by_name;
}

void expect_discriminator_matches(const std::string& file, const std::string& options) {
  constexpr double tolerance = 1e-4;
  const Vectors vectors("asgan/" + file);
  DirectModel d("asgan_discriminator", asgan_options(options));
  EXPECT_MATCHES(vectors.under("d."), tensors_ending(d.model(), "_filter"), 5e-6);
  vectors.load("d.", d.model());
  const auto judge = [&](const Tensor& x) { return d.call("forward", {{"features", x}}); };
  const Tensor real = vectors.variable("in.real");
  const Tensor fake = vectors.variable("in.fake");
  PortValues of_real = judge(real);
  const Tensor on_real = of_real["logits"].tensor();
  const Tensor on_fake = judge(fake)["logits"].tensor();
  const std::vector<Tensor> hidden = of_real["hidden"].tensors();
  for (const auto& [block, expected] : vectors.under("mid.layers."))
    EXPECT_MATCHES(hidden.at(std::stoi(block)).transpose(1, 2), expected, tolerance) << block;
  EXPECT_MATCHES(hidden.back().transpose(1, 2), vectors["mid.mbstd"], tolerance);

  const Tensor d_loss =
      logistic_loss(on_real, Verdict::real) + logistic_loss(on_fake, Verdict::fake);
  const Tensor g_loss = logistic_loss(on_fake, Verdict::real);
  const Tensor slope = torch::autograd::grad({on_real.sum()}, {real}, {}, /*retain_graph=*/true,
                                             /*create_graph=*/true)[0];
  const Tensor r1 = 0.1 / 2 * slope.square().sum();
  const TensorMap results = {
      {"real", on_real},  {"fake", on_fake}, {"d_loss", d_loss},
      {"g_loss", g_loss}, {"r1", r1},        {"real_x300", judge(300 * real)["logits"].tensor()}};
  EXPECT_MATCHES(results, vectors.under("out."), tolerance);
  EXPECT_MATCHES(slope, vectors["grad_logit_sum.real"], tolerance);
  EXPECT_MATCHES(gradient_of(g_loss, fake), vectors["grad_g_loss.fake"], tolerance);
  EXPECT_MATCHES(d.gradients(d_loss), vectors.under("grad_d_loss.d."), tolerance);
  EXPECT_MATCHES(gradients_or_zeros(r1, d.model()), vectors.under("grad_r1.d."), tolerance);
}

TEST(AsganDiscriminator, MatchesTheReference) {
  expect_discriminator_matches("discriminator",
                               "feature_size=5, width=6, frames=12, stages=[2,1,2]");
}

TEST(AsganDiscriminator, MatchesTheReferenceWithoutEqualizing) {
  expect_discriminator_matches(
      "discriminator_noneq",
      "feature_size=4, width=5, frames=9, kernel=3, stages=[1,2,1], equalized=false");
}

TEST(AsganLosses, MatchTheReference) {
  constexpr double tolerance = 1e-6;
  const Vectors vectors("asgan/losses");
  const Tensor real = vectors.variable("in.real");
  const Tensor fake = vectors.variable("in.fake");
  const Tensor d_loss = logistic_loss(real, Verdict::real) + logistic_loss(fake, Verdict::fake);
  const Tensor g_loss = logistic_loss(fake, Verdict::real);
  EXPECT_MATCHES(d_loss, vectors["out.d_loss"], tolerance);
  EXPECT_MATCHES(g_loss, vectors["out.g_loss"], tolerance);
  EXPECT_MATCHES(gradient_of(d_loss, real), vectors["grad_d_loss.real"], tolerance);
  EXPECT_MATCHES(gradient_of(d_loss, fake), vectors["grad_d_loss.fake"], tolerance);
  EXPECT_MATCHES(gradient_of(g_loss, fake), vectors["grad_g_loss.fake"], tolerance);
}

TEST(AsganModels, HaveThePublishedSizesWithUpstreamsDefaults) {
  constexpr auto parameter = ModelTensor::Role::parameter;
  EXPECT_EQ(DirectModel("asgan_generator", {{"mapping_layers", 2}, {"fourier", "plain"}})
                .count(parameter),
            33'645'313);
  EXPECT_EQ(DirectModel("asgan_discriminator", {{"kernel", 3}}).count(parameter), 24'066'305);
}

TEST(AsganModels, RefuseShapesThatCannotWork) {
  const auto said = [](const std::string& keys) {
    return reported_errors("asgan_generator", asgan_options(keys));
  };
  EXPECT_THAT(said("frames=50"), HasSubstr("frames = 50, but the last layer has 48"));
  EXPECT_THAT(said("layers=[[4,3,6,2], [4,3,48]]"), HasSubstr("48 frames follows one of 6"));
  EXPECT_THAT(said("frames=16, layers=[[4,3,8,2], [4,3,16]]"), HasSubstr("has 8 frames"));
  EXPECT_EQ(said("frames=16, fourier='plain', layers=[[4,3,8,2], [4,3,16]]"), "");
  EXPECT_THAT(said("layers=[[4,3,48]]"), HasSubstr("critical_layers = 2"));
  for (const std::string layers :
       {"3", "[]", "[[4,2,48]]", "[[4,3]]", "[[4,3,48,65]]", "[['a',3,48]]"})
    EXPECT_THAT(said("layers=" + layers), HasSubstr("is no list of layers")) << layers;
  EXPECT_THAT(reported_errors("asgan_discriminator", {{"kernel", 4}}), HasSubstr("is even"));

  DirectModel d("asgan_discriminator", asgan_options("feature_size=3, width=4, frames=8"));
  EXPECT_INPUT_ERROR(d.call("forward", {{"features", at::zeros({4, 8, 5})}}), "feature_size = 5");
  EXPECT_INPUT_ERROR(d.call("forward", {{"features", at::zeros({6, 8, 3})}}), "batch of 4 or 8");
}

}  // namespace
}  // namespace flowrun::test
