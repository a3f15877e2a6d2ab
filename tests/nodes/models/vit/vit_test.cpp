#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(Vit, MatchesInBothModes) {
  const Vectors vectors("rrcm/vit_forward");
  DirectModel vit("vit", {{"size", 8},
                          {"patch", 4},
                          {"width", 16},
                          {"depth", 2},
                          {"heads", 2},
                          {"projector_width", 24},
                          {"projection", 8}});
  vectors.load("weights.", vit.model());
  const Tensor x = vectors.variable("in.x");
  const std::vector<NamedValue> inputs = {{"x", x}, {"t", vectors["in.t"]}};
  EXPECT_MATCHES(vit.call("encode", inputs)["token"].tensor(), vectors["mid.blocks.1"].select(1, 0),
                 1e-4);
  EXPECT_MATCHES(vit.call("forward", inputs)["z"].tensor(), vectors["out.projection_eval"], 1e-4);
  PortValues trained = vit.call("forward", inputs, /*training=*/true);
  EXPECT_MATCHES(trained["h"].tensor(), vectors["out.feature"], 1e-4);
  EXPECT_MATCHES(trained["z"].tensor(), vectors["out.projection_train"], 1e-4);
  EXPECT_MATCHES(vit.model().state(), vectors.under("after."), 1e-4);
  const Tensor sum = (trained["z"].tensor() * vectors["in.d_projection"]).sum() +
                     (trained["h"].tensor() * vectors["in.d_feature"]).sum();
  EXPECT_MATCHES(vit.gradients(sum), vectors.under("grad."), 1e-4);
  EXPECT_MATCHES(gradient_of(sum, x), vectors["grad_input.x"], 1e-4);
}

TEST(Vit, HasThePublishedSizes) {
  const auto count = [](const Literal::Table& options) {
    return DirectModel("vit", options).count(ModelTensor::Role::parameter);
  };
  EXPECT_EQ(count({}), 106'805'760);
  EXPECT_EQ(count({{"size", 32}, {"patch", 4}, {"projector_width", 2048}}), 91'417'088);
  EXPECT_EQ(count({{"size", 224}}), 106'759'680);
  EXPECT_EQ(
      count({{"size", 224}, {"width", 512}, {"depth", 6}, {"heads", 8}, {"projector_width", 2048}}),
      25'177'088);
}

TEST(RrcmNodes, TheNoiseGridMatchesInEachElement) {
  const Vectors vectors("rrcm/schedules");
  DirectNode grid("noise_grid", {});
  for (const auto& [levels, expected] : vectors.under("sigmas.")) {
    for (int index = 0; index < std::stoi(levels); ++index) {
      const double ours =
          grid.run({{"levels", std::stoi(levels)}, {"index", index}})["deviation"].number();
      EXPECT_NEAR(ours / expected[index].item<double>(), 1, 1e-5);
      EXPECT_EQ(
          grid.run({{"levels", std::stoi(levels)}, {"nearest", ours * 1.01}})["index"].integer(),
          index);
    }
  }
}

TEST(RrcmNodes, TheContrastiveLossMatchesThatOfThreeRanks) {
  const Vectors vectors("rrcm/pretrain_loss");
  const Tensor query = vectors.variable("ranks.q");
  const Tensor loss =
      DirectNode("info_nce", {})
          .run({{"query", query}, {"key", vectors["ranks.k"]}, {"temperature", 0.2}})["loss"]
          .tensor();
  EXPECT_MATCHES(loss, vectors["ranks.loss"].flatten(), 1e-3);
  EXPECT_MATCHES(gradient_of(loss.mean(), query), vectors["ranks.grad_q"], 1e-3);
}

TEST(RrcmNodes, RadiiMatchAndAnUnclearLeadPredictsNothing) {
  const TensorMap cases = Vectors("rrcm/finetune_certify").under("cert.");
  for (std::int64_t i = 0; i < cases.at("sigma").size(0); ++i) {
    PortValues ours = DirectNode("certify", {{"deviation", cases.at("sigma")[i].item<double>()}})
                          .run({{"selection", cases.at("selection_counts")[i]},
                                {"votes", cases.at("counts")[i]}});
    for (const auto& [port, name] :
         {std::pair("chance", "p_lower"), {"class", "prediction"}, {"radius", "radius"}})
      EXPECT_NEAR(ours[port].number(), cases.at(name)[i].item<double>(), 1e-7) << name << i;
  }
  const auto predicted = [](std::int64_t wins) {
    const Tensor votes = at::tensor({100 - wins, wins});
    return DirectNode("certify", {{"deviation", 1.0}})
        .run({{"selection", votes}, {"votes", votes}})["predicted"]
        .integer();
  };
  // The two-sided p-values are 0.0018 and 0.00087.
  EXPECT_EQ(predicted(66), -1);
  EXPECT_EQ(predicted(67), 1);
}

}  // namespace
}  // namespace flowrun::test
