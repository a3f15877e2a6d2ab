#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "core/check/layers.h"
#include "core/read/toml.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::StartsWith;

Literal layer_list(const std::string& tables) {
  Report report;
  return parse_toml_value("[" + tables + "]", {}, report).value();
}

class Stack : public DirectModel {
 public:
  /// Its parameters are random, so that a norm's ones and zeros hide nothing.
  explicit Stack(const std::string& tables)
      : DirectModel("layers", {{"layers", layer_list(tables)}}) {
    Random random(5);
    for (const Tensor& parameter : model().parameters()) {
      parameter.detach().copy_(random.uniform(parameter.sizes(), -0.5, 0.5));
    }
  }

  Tensor operator()(const Tensor& input, bool training = false) {
    return call("forward", {{"input", input}}, training).at("output").tensor();
  }
  Tensor operator[](const std::string& name) const { return model().state().at(name); }
};

Tensor noise(at::IntArrayRef shape) { return Random(2).normal(shape); }

/// Each as "option: message; fix".
std::vector<std::string> layer_mistakes(const std::string& tables) {
  std::vector<std::string> said;
  read_layers(layer_list(tables), Registry::instance().catalog,
              [&](const auto& option, const auto& message, const auto& fix) {
                said.push_back("layers." + option + ": " + message + "; " + fix);
              });
  return said;
}

TEST(Layers, AConvolutionalClassifierMatchesAtenWithItsGradients) {
  Stack net(
      R"({ type = "conv1d", in = 3, out = 8, kernel = 5, stride = 2, padding = 2, bias = false },
               { type = "batch_norm" }, { type = "tanh" },
               { type = "conv1d", out = 6, kernel = 3, dilation = 2 },
               { type = "group_norm", groups = 2 }, { type = "global_max_pool" },
               { type = "linear", out = 4 }, { type = "layer_norm" })");
  EXPECT_THAT(net.model().state(),
              ElementsAre(Key("0.weight"), Key("1.bias"), Key("1.num_batches_tracked"),
                          Key("1.running_mean"), Key("1.running_var"), Key("1.weight"),
                          Key("3.bias"), Key("3.weight"), Key("4.bias"), Key("4.weight"),
                          Key("6.bias"), Key("6.weight"), Key("7.bias"), Key("7.weight")));
  const Tensor input = noise({5, 3, 40});
  const Tensor mean = at::zeros({8});
  const Tensor variance = at::ones({8});
  for (const bool training : {true, false}) {
    Tensor x = at::conv1d(input, net["0.weight"], {}, 2, 2);
    x = at::batch_norm(x, net["1.weight"], net["1.bias"], mean, variance, training, 0.1, 1e-5,
                       false);
    x = at::conv1d(x.tanh(), net["3.weight"], net["3.bias"], 1, at::IntArrayRef{0}, 2);
    x = at::group_norm(x, 2, net["4.weight"], net["4.bias"]).amax(2);
    x = at::linear(x, net["6.weight"], net["6.bias"]);
    x = at::layer_norm(x, {4}, net["7.weight"], net["7.bias"]);
    const Tensor output = net(input, training);
    EXPECT_MATCHES(output, x, 1e-4);
    EXPECT_MATCHES(net.gradients(output.sin().sum()), net.gradients(x.sin().sum()), 1e-3);
    EXPECT_MATCHES(net["1.running_mean"], mean, 1e-5);
    EXPECT_MATCHES(net["1.running_var"], variance, 1e-5);
    EXPECT_EQ(net["1.num_batches_tracked"].item<int>(), 1);
  }
}

TEST(Layers, PlanarAndTransposedConvolutionsMatchAten) {
  Stack planar(
      R"({ type = "conv2d", in = 2, out = 5, kernel = [3, 2], stride = [2, 1], padding = 1, dilation = [1, 2] })");
  const Tensor image = noise({2, 2, 9, 11});
  EXPECT_MATCHES(planar(image),
                 at::conv2d(image, planar["0.weight"], planar["0.bias"], {2, 1}, {1, 1}, {1, 2}),
                 1e-5);
  EXPECT_THAT(planar["0.weight"].sizes().vec(), ElementsAre(5, 2, 3, 2));

  Stack up(
      R"({ type = "conv_transpose1d", in = 3, out = 2, kernel = 4, stride = 2, padding = 1 })");
  const Tensor signal = noise({2, 3, 7});
  EXPECT_MATCHES(up(signal), at::conv_transpose1d(signal, up["0.weight"], up["0.bias"], 2, 1),
                 1e-5);
}

TEST(Layers, AnLstmRunsAlongTheLastAxis) {
  Stack net(R"({ type = "lstm", in = 16 })");
  const Tensor input = noise({2, 16, 5});
  const Tensor zeros = at::zeros({1, 2, 16});
  const Tensor expected = std::get<0>(at::lstm(
      input.transpose(1, 2), {zeros, zeros},
      {net["0.weight_ih_l0"], net["0.weight_hh_l0"], net["0.bias_ih_l0"], net["0.bias_hh_l0"]},
      true, 1, 0, false, false, /*batch_first=*/true));
  EXPECT_MATCHES(net(input), expected.transpose(1, 2), 1e-4);
}

TEST(Layers, LayersWithoutWeightsMatchAten) {
  const Tensor x = noise({2, 3, 10});
  const std::map<std::string, Tensor> of_signals = {
      {"'relu'", at::relu(x)},
      {"'leaky_relu', slope = 0.2", at::leaky_relu(x, 0.2)},
      {"'elu'", at::elu(x)},
      {"'gelu'", at::gelu(x)},
      {"'silu'", at::silu(x)},
      {"'sigmoid'", at::sigmoid(x)},
      {"'softmax'", at::softmax(x, 1)},
      {"'max_pool1d', kernel = 3", at::max_pool1d(x, 3)},
      {"'avg_pool1d', kernel = 3, stride = 2, padding = 1", at::avg_pool1d(x, 3, 2, 1)},
      {"'flatten'", x.view({2, 30})},
      {"'transpose'", x.transpose(1, 2)}};
  for (const auto& [type, expected] : of_signals) {
    EXPECT_MATCHES(Stack("{ type = " + type + " }")(x), expected, 1e-6) << type;
  }
  const Tensor image = noise({2, 3, 6, 8});
  const std::map<std::string, Tensor> of_images = {
      {"'max_pool2d', kernel = [3, 2], padding = [1, 0]",
       at::max_pool2d(image, {3, 2}, {3, 2}, {1, 0})},
      {"'avg_pool2d', kernel = 2, stride = 1", at::avg_pool2d(image, {2, 2}, {1, 1})},
      {"'global_avg_pool'", image.mean({2, 3})},
      {"'global_max_pool'", image.amax({2, 3})}};
  for (const auto& [type, expected] : of_images) {
    EXPECT_MATCHES(Stack("{ type = " + type + " }")(image), expected, 1e-6) << type;
  }
}

TEST(Layers, DropoutDrawsFromTheCallAndOnlyInTraining) {
  const std::string tables = R"({ type = "dropout", p = 0.75 })";
  const Tensor ones = at::ones({10, 1000});
  Stack net(tables);
  EXPECT_TRUE(net(ones).equal(ones));
  const Tensor first = net(ones, true);
  EXPECT_TRUE(((first == 0) | (first == 4)).all().item<bool>());
  EXPECT_NEAR(first.mean().item<double>(), 1, 0.06);
  EXPECT_FALSE(net(ones, true).equal(first));
  EXPECT_TRUE(Stack(tables)(ones, true).equal(first));
}

TEST(Layers, AudioStaysAudioOnlyInItsOwnShape) {
  const Value audio(noise({2, 1, 20}), {.rate = 8000});
  const auto result = [&](const std::string& tables) {
    return Stack(tables).call("forward", {{"input", audio}}).at("output");
  };
  EXPECT_EQ(result(R"({ type = "tanh" })").audio().rate, 8000);
  EXPECT_FALSE(result(R"({ type = "max_pool1d", kernel = 2 })").is_audio());
}

TEST(Layers, EachMistakeIsReportedOnceWithItsPlaceAndAFix) {
  EXPECT_THAT(
      layer_mistakes(R"({ type = "conv1", in = 1, out = 8 },
                        { type = "batch_norm" },
                        { type = "conv1d", out = 6, kernel_size = 3, strid = 2 },
                        { type = "group_norm", groups = 4 },
                        { type = "conv2d", out = 0, kernel = [1, 2, 3] },
                        { type = "max_pool1d", kernel = 2, padding = 2 },
                        { type = "avg_pool1d" },
                        "relu",
                        { type = "flatten" },
                        { type = "linear", out = 2 },
                        { type = "dropout", p = 1 })"),
      ElementsAre(
          "layers.0.type: layer 0: there is no layer type 'conv1'; did you mean 'conv1d'?",
          "layers.2.kernel_size: layer 2 (conv1d): there is no option 'kernel_size'; did you mean "
          "'kernel'?",
          "layers.2.strid: layer 2 (conv1d): there is no option 'strid'; did you mean 'stride'?",
          StartsWith("layers.3.groups: layer 3 (group_norm): 6 channels do not divide into 4"),
          StartsWith("layers.4.out: layer 4 (conv2d): out must be at least 1"),
          StartsWith("layers.4.kernel: layer 4 (conv2d): kernel must be two integers"),
          StartsWith("layers.5.padding: layer 5 (max_pool1d): padding = 2 is more than half"),
          StartsWith("layers.6: layer 6 (avg_pool1d): it needs the option 'kernel'"),
          StartsWith("layers.7: layer 7: \"relu\" is no table with a type"),
          StartsWith("layers.9: layer 9 (linear): it needs the option 'in'"),
          StartsWith("layers.10.p: layer 10 (dropout): p = 1 drops everything")));
  EXPECT_THAT(layer_mistakes(""), testing::ElementsAre(HasSubstr("list of tables")));
}

TEST(Layers, AnInputThatDoesNotFitNamesTheLayer) {
  Stack net(
      R"({ type = "flatten" }, { type = "linear", in = 5, out = 2 }, { type = "batch_norm" })");
  EXPECT_INPUT_ERROR(net(noise({2, 3, 4})),
                     "layer 1 (linear) failed on a tensor [2, 12]: it has in = 5, but the last "
                     "axis has size 12");
  EXPECT_INPUT_ERROR(net(noise({1, 5}), true), "layer 2 (batch_norm) failed on a tensor [1, 2]");
  Stack conv(R"({ type = "conv1d", in = 2, out = 2, kernel = 9 })");
  EXPECT_INPUT_ERROR(conv(noise({2, 20})), "it needs [batch, channels, frames]");
  EXPECT_THAT([&] { conv(noise({1, 2, 3})); },
              testing::ThrowsMessage<std::runtime_error>(
                  AllOf(StartsWith("layer 0 (conv1d) failed on a tensor [1, 2, 3]"),
                        testing::Not(HasSubstr("frame #")))));
}

TEST(Layers, TheRehearsalLeavesNoTraceInTheRunningStatistics) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, R"toml(
    model.net = { type = "layers", layers = [{ type = "batch_norm", in = 1, momentum = 0.5 }] }
    optimizer.main = { type = "adam", models = ["net"] }
    flow.train.steps = 2
    [train]
    net = { type = "forward", model = "net", in = "8 * ones([2, 1])" }
    backward = { type = "backward", in = "mean(net)", optimizer = "main" }
    update = { type = "update", in = "backward" }
    )toml");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const TensorMap stored = latest_tensors(folder / "run", "net");
  EXPECT_EQ(stored.at("0.running_mean").item<double>(), 6);
  EXPECT_EQ(stored.at("0.num_batches_tracked").item<int>(), 2);
}

}  // namespace
}  // namespace flowrun::test
