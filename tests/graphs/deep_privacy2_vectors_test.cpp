#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/expr/fold.h"
#include "core/load.h"
#include "nodes/image/pictures.h"
#include "nodes/io/npy.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class DeepPrivacy2Vectors : public testing::Test {
 protected:
  void SetUp() override {
    folder.write("start/g.safetensors", encode_safetensors(model.under("G.")));
    folder.write("start/d.safetensors", encode_safetensors(model.under("D.")));
    store_fdf(training["in.img_u8"].flatten(0, 1), training["in.box"].flatten(0, 1), "faces");
  }

  void store_fdf(const Tensor& images, const Tensor& boxes, const std::string& name) {
    for (std::int64_t i = 0; i < images.size(0); ++i)
      folder.write(fmt::format("{}/images/{:02}.png", name, i), encode_png(images[i]));
    folder.write(name + "/bounding_box.npy", encode_npy(boxes.cpu()));
  }

  Outcome run(Trial trial, const std::string& data = "faces") {
    for (const char* param : {"data=", "valid_data="})
      trial.overrides.push_back(param + (folder / data).string());
    if (trial.settings.flow.empty())
      trial.overrides.push_back("init=" + (folder / "start").string());
    trial.settings.out = out = folder / fmt::format("run{}", ++runs);
    Outcome outcome =
        run_graph_file(FLOWRUN_SOURCE_DIR "/tests/data/deep_privacy2/vectors.toml", trial);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  /// One step that changes no weight. `network` is "d" or "g".
  void expect_case(const std::string& name, std::vector<std::string> overrides) {
    SCOPED_TRACE(name);
    const std::string network = name.substr(0, 1);
    TensorMap ours;
    const auto answer = [&](Call& call) {
      const std::string& wanted = call.in("value").text();
      call.out("value", wanted.starts_with("in.pl")
                            ? losses[wanted]
                            : model[wanted.starts_with("in.z") ? "in.z" : wanted]);
    };
    const auto take_gradients = [&](const Call& call) {
      const Optimizer& optimizer = frame_of(call).session().optimizer(network == "g" ? 0 : 1);
      for (std::size_t i = 0; i < optimizer.gradients().size(); ++i)
        ours["grad" + optimizer.names()[i].substr(1)] = optimizer.gradients()[i];
    };
    const Outcome outcome = run({.overrides = std::move(overrides),
                                 .preset = "losses",
                                 .on_probe = take_gradients,
                                 .on_hook = answer});
    for (const auto& [wire, values] : outcome.probed) {
      if (!values[0].absent())
        ours[wire == network + "_total" ? "total" : wire] = values[0].tensor();
    }
    ours["w_avg_after"] = latest_tensors(out, "g").at("style_net.w_avg");
    EXPECT_MATCHES(ours, losses.under(name + "."), 1e-4);
  }

  const Vectors model{"deep_privacy2/face_model"};
  const Vectors losses{"deep_privacy2/face_losses"};
  const Vectors training{"deep_privacy2/face_train"};
  TempFolder folder;
  std::filesystem::path out;
  int runs = 0;
};

TEST_F(DeepPrivacy2Vectors, EachLossAndItsGradientsMatch) {
  expect_case("d_plain", {"r1=0"});
  expect_case("d_r1", {});
  expect_case("d_r1_masked", {"r1=5", "r1_mask=hole_scaled", "epsilon=0.5"});
  expect_case("g_plain", {});
  expect_case("g_pl", {"path_length=2", "state.path_mean=0.25"});
  expect_case("g_pl_masked", {"path_length=2", "state.path_mean=0.25", "path_by_mask=true"});
}

TEST_F(DeepPrivacy2Vectors, TheShippedGraphFollowsTheTrainingRun) {
  const Outcome outcome = run({.preset = "train", .on_hook = [&](Call& call) {
                                 call.out("value", training[call.in("value").text()][call.step()]);
                               }});
  for (const auto& [name, expected] : training.under("step.")) {
    for (std::int64_t step = 0; step < expected.size(0); ++step) {
      const Value& ours = outcome.probed.at(name).at(step);
      EXPECT_NEAR(ours.absent() ? 0 : ours.number(), expected[step].item<double>(), 1e-5)
          << name << " " << step;
    }
  }
  for (const auto& [theirs, file] : {std::pair("G", "g"), {"D", "d"}, {"EMA", "g_ema"}}) {
    const TensorMap ours = latest_tensors(out, file);
    for (const auto& [name, expected] : training.under(fmt::format("final.{}.", theirs)))
      EXPECT_TRUE(at::allclose(ours.at(name), expected.cpu(), 2e-6, 3e-5)) << file << "." << name;
  }
}

TEST_F(DeepPrivacy2Vectors, BothLayoutsGiveTheNetworksTheirInputs) {
  const Vectors data("deep_privacy2/data");
  store_fdf(data["fdf.img_u8"], data["fdf.box"], "fdf");
  for (std::int64_t i = 0; i < 2; ++i) {
    const auto store = [&](const char* suffix, const std::string& bytes) {
      folder.write(fmt::format("fdh/train/{}.{}", i, suffix), bytes);
    };
    store("image.png", encode_png(data["fdh.img_u8"][i]));
    store("mask.png", encode_png(data["fdh.mask_u8"][i]));
    store("e_mask.png", encode_png(data["fdh.e_mask_u8"][i]));
    store("vertices.npy", encode_npy(data["fdh.vertices"][i][0].cpu()));
    store("keypoints.npy", encode_npy(data["fdh.keypoints"][i].cpu()));
  }
  for (const char* table : {"embed_map", "symmetry"})
    folder.write(fmt::format("fdh/{}.npy", table),
                 encode_npy(data[fmt::format("fdh.{}", table)].cpu()));
  for (const std::string side : {"plain", "flip"}) {
    for (const std::string extra : {"none", "cse", "keypoints"}) {
      const bool faces = extra == "none";
      const std::string layout = faces ? "fdf" : "fdh";
      const Outcome outcome =
          run({.overrides = {"layout=" + layout, faces ? "size=[8, 8]" : "size=[9, 5]",
                             "extra=" + extra, "batch=2", "model.g.min_side=8",
                             side == "flip" ? "flip=1" : "flip=0"},
               .settings = {.flow = "look"}},
              faces ? "fdf" : "fdh/train");
      TensorMap expected = data.under(fmt::format("{}.{}.", layout, side));
      const auto ours = [&](const char* wire) { return outcome.probed.at(wire).at(0).tensor(); };
      for (const char* wire : {"img", "condition"})
        EXPECT_MATCHES(ours(wire), expected[wire], 1e-6) << side << extra;
      EXPECT_MATCHES(ours("mask"), expected["mask"], 0) << side << extra;
      if (faces) continue;
      EXPECT_MATCHES(ours("extra"),
                     extra == "cse" ? at::cat({expected["embedding"], expected["E_mask"]}, 1)
                                    : expected["keypoint_maps"].to(at::kFloat),
                     0)
          << side << extra;
    }
  }
}

TEST_F(DeepPrivacy2Vectors, TheAverageAndTheOptimizerCorrectionMatch) {
  const Vectors ops("deep_privacy2/ops");
  const auto load = [](std::vector<std::string> overrides) {
    return load_graph({.file = shipped_graph("deep_privacy2.toml"),
                       .overrides = std::move(overrides),
                       .preset = "face256"},
                      Registry::instance().catalog)
        .graph;
  };
  const Options adam = load({}).optimizers.at(1).options;
  EXPECT_MATCHES(
      at::tensor({adam.number("lr"), adam.numbers("betas")[0], adam.numbers("betas")[1]}),
      ops["adam_d.lr_beta1_beta2"], 1e-12);
  for (const auto& [name, batch, rampup] :
       {std::tuple("b32", 32.0, "0.05"), {"b64", 64.0, "0.05"}, {"b32_no_rampup", 32.0, "0"}}) {
    const Graph graph = load({fmt::format("ema_rampup={}", rampup)});
    const std::vector<GraphNode>& nodes = graph.flows.at(0).nodes;
    const std::string decay =
        std::ranges::find(nodes, "decay", &GraphNode::name)->wires[0].expr.str();
    std::vector<double> ours;
    for (const Tensor& images : ops["ema.images"].unbind())
      ours.push_back(fold(parse_expr(decay), [&, per_step = batch](const Expr&) {
                       return Expr::constant(images.item<double>() / per_step);
                     }).value.number());
    EXPECT_MATCHES(at::tensor(ours), ops[fmt::format("ema.beta_{}", name)], 1e-12) << name;
  }
}

}  // namespace
}  // namespace flowrun::test
