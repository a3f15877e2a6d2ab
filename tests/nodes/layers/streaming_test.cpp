#include <gmock/gmock.h>

#include "runtime/layer.h"
#include "runtime/models/model_tree.h"
#include "runtime/registry.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Literal layer_table(const char* type, Literal::Table options) {
  options.push_back({"type", type});
  return options;
}

/// A seeded chain of layers that change the rate, look both ways and remember.
Literal::List random_layers(Random& random) {
  Literal::List layers = {layer_table("conv1d", {{"in", 2}, {"out", 2}, {"kernel", 1}})};
  for (int i = 0; i < 4; ++i) {
    const std::int64_t kernel = 1 + random.below(6);
    const Literal::Table window = {{"kernel", kernel},
                                   {"stride", 1 + random.below(3)},
                                   {"padding", random.below((kernel / 2) + 1)}};
    Literal::Table conv = window;
    conv.push_back({"out", 2});
    const std::array choices = {layer_table("conv1d", conv), layer_table("conv_transpose1d", conv),
                                layer_table("avg_pool1d", window), layer_table("lstm", {}),
                                layer_table("tanh", {})};
    layers.push_back(choices.at(random.below(std::ssize(choices))));
  }
  return layers;
}

Tensor in_pieces(Model& model, const char* method, const char* from, const std::string& to,
                 const Tensor& signal, std::int64_t length) {
  const std::vector<std::string> outputs = {to};
  Stream stream;
  Random unused(0);
  Tensor joined;
  for (std::int64_t start = 0; start < signal.size(-1); start += length) {
    stream.ends = start + length >= signal.size(-1);
    Ports ports({{from, signal.slice(-1, start, start + length)}}, outputs);
    MethodCall call{
        .method = method, .ports = ports, .training = false, .random = unused, .stream = &stream};
    model.call(call);
    if (!ports.outputs()[0].absent()) joined = appended(joined, ports.outputs()[0].tensor());
  }
  return joined;
}

TEST(Streaming, AnyListOfLayersGivesInPiecesWhatItGivesWhole) {
  const at::NoGradGuard no_grad;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Literal layers = random_layers(random);
    DirectModel net("layers", {{"layers", layers}});
    const Tensor signal = random.normal({1, 2, 400 + random.below(100)});
    const Tensor whole = net.call("forward", {{"input", signal}})["output"].tensor();
    for (const std::int64_t length : {7, 150}) {
      EXPECT_MATCHES(in_pieces(net.model(), "forward", "input", "output", signal, length), whole,
                     1e-5)
          << layers.str() << " in pieces of " << length;
    }
  }
}

TEST(Streaming, AGlobalLayerWaitsForTheLastPiece) {
  DirectModel net(
      "layers", {{"layers", Literal::List{layer_table("group_norm", {{"in", 2}, {"groups", 1}})}}});
  const Tensor signal = Random(1).normal({1, 2, 50});
  EXPECT_MATCHES(in_pieces(net.model(), "forward", "input", "output", signal, 8),
                 net.call("forward", {{"input", signal}})["output"].tensor(), 1e-6);
}

TEST(Streaming, FollowsForTheVocoderFromItsLayers) {
  const at::NoGradGuard no_grad;
  DirectModel vocoder("hifigan",
                      {{"feature_size", 3}, {"width", 16}, {"ratios", Literal::List{5, 2}}});
  const Tensor features = Random(1).normal({1, 3, 200});
  EXPECT_MATCHES(in_pieces(vocoder.model(), "forward", "features", "audio", features, 13),
                 vocoder.call("forward", {{"features", features}})["audio"].tensor(), 1e-5);
}

TEST(LayerTiming, GivesTheHopAndTheLatencyOfTheCodec) {
  const auto timing = [](const char* method, bool causal) {
    const DirectModel codec(
        "encodec", {{"filters", 2}, {"latent", 2}, {"normalize", false}, {"causal", causal}});
    return codec.model().timing(method).value_or(Timing::global());
  };
  EXPECT_EQ(timing("encode", true).stride, 320);
  EXPECT_EQ(timing("decode", true).upsampling, 320);
  EXPECT_EQ(timing("encode", true).latency(), 320);
  EXPECT_EQ(timing("decode", true).latency(), 1);
  EXPECT_FALSE(timing("encode", true).bounded());
  // The last convolution alone looks three frames ahead.
  EXPECT_GT(timing("encode", false).latency(), 4 * 320);
}

TEST(LayerTiming, IsTheReceptiveFieldThatGradientsShow) {
  DirectModel net(
      "layers",
      {{"layers",
        Literal::List{
            layer_table("conv1d",
                        {{"in", 1}, {"out", 1}, {"kernel", 5}, {"stride", 2}, {"padding", 1}}),
            layer_table("conv1d", {{"out", 1}, {"kernel", 3}, {"dilation", 4}, {"padding", 3}})}}});
  const Tensor signal = at::ones({1, 1, 100}).requires_grad_();
  const Tensor output = net.call("forward", {{"input", signal}})["output"].tensor();
  const Tensor read = gradient_of(output[0][0][20], signal).flatten().nonzero();
  const Timing timing = net.model().timing("forward").value_or(Timing());
  EXPECT_EQ(read.min().item<double>(), 40 - timing.past);
  EXPECT_EQ(read.max().item<double>(), 41 + timing.future);
}

TEST(ModelTree, ListsLayersInOrderWithTheirParameters) {
  const DirectModel net(
      "layers",
      {{"layers",
        Literal::List{layer_table("conv1d", {{"in", 2}, {"out", 4}, {"kernel", 3}, {"stride", 2}}),
                      layer_table("relu", {}), layer_table("batch_norm", {})}}});
  EXPECT_EQ(model_tree(net.model(),
                       {.name = "net", .spec = &Registry::instance().catalog.models.at("layers")}),
            "                                        Parameters\n"
            "net  layers                                     36\n"
            "  0  conv1d 2 -> 4, kernel 3, stride 2          28\n"
            "  1  relu                                        0\n"
            "  2  batch_norm 4                                8\n\n"
            "forward: stride 2, upsampling 1. In input frames: past 0, lookahead 1, latency 3.\n");
}

}  // namespace

}  // namespace flowrun::test
