#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "nodes/io/npy.h"
#include "runtime/safetensors.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

/// Makes each `hook` node yield the tensor that its input names.
std::function<void(Call&)> answering_from(const Vectors& vectors) {
  return [&vectors](Call& call) { call.out("value", vectors[call.in("value").text()]); };
}

class AsganTrajectory : public testing::Test {
 protected:
  static constexpr double tolerance = 2e-4;

  void run(const std::string& preset, const Vectors& vectors, RunSettings settings = {}) {
    for (const std::string model : {"g", "d"})
      folder.write("start/" + model + ".safetensors",
                   encode_safetensors(vectors.under(model + ".")));
    const auto store = [&](const std::string& name) {
      const Tensor items = vectors["in." + name].flatten(0, 1).cpu();
      for (std::int64_t i = 0; i < items.size(0); ++i)
        folder.write(fmt::format("{}/{:02}.npy", name, i), encode_npy(items[i]));
      return (folder / name).string();
    };
    settings.out = folder / "run";
    outcome = run_graph_file(
        FLOWRUN_SOURCE_DIR "/tests/data/asgan/trajectory.toml",
        {.overrides = {"init=" + (folder / "start").string(), "data=" + store("real"),
                       "valid_data=" + store(preset == "basic" ? "valid_real" : "real")},
         .preset = preset,
         .settings = settings,
         .on_hook = answering_from(vectors)});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  /// A wire's value at each step; where it has none, `gap` or else the one before.
  std::vector<double> series(const std::string& wire, std::optional<double> gap = {}) const {
    std::vector<double> values;
    for (const Value& value : outcome.probed.at(wire))
      values.push_back(value.absent() ? gap.value_or(values.empty() ? 0 : values.back())
                                      : value.number());
    return values;
  }

  /// Upstream's running figures, from the recipe's values at each step.
  std::map<std::string, std::vector<double>> upstream_log() const {
    std::map<std::string, std::vector<double>> log = {{"data/ada_p", series("p")},
                                                      {"data/r_t", series("rt")},
                                                      {"training/D(c)", series("real_logit")},
                                                      {"training/D(G(z))", series("fake_logit")}};
    for (const std::string name : {"g_grad_norm", "d_grad_norm", "g_lr", "d_lr"})
      log["opt/" + name] = series(name);
    for (const std::string name : {"total_d_loss", "mean_drift", "var_drift", "dist_loss"})
      log["training/" + name] = series(name);
    const auto smoothed = [](std::vector<double> values, double rate, std::size_t from,
                             double mean) {
      for (std::size_t step = from; step < values.size(); ++step) {
        if (from == 0 || values[step] > 1e-8) mean += rate * (values[step] - mean);
        values[step] = mean;
      }
      return values;
    };
    std::vector<double> last_r1 = series("r1", 0);
    for (std::size_t step = 1; step < last_r1.size(); ++step) {
      if (series("kind")[step] == 0) last_r1[step] = last_r1[step - 1];
    }
    log["training/r1_loss"] = smoothed(last_r1, 0.2, 6, 0);
    log["training/g_loss_smooth"] = smoothed(series("g_loss"), 0.1, 6, series("g_loss")[6]);
    log["training/d_loss_smooth"] =
        smoothed(series("total_d_loss"), 0.1, 6, series("total_d_loss")[6]);
    log["opt/d_update_perc"] = smoothed(series("d_updated"), 0.05, 0, 1);
    return log;
  }

  void expect_steps_match(const Vectors& vectors, std::int64_t first_logged, std::int64_t every) {
    for (const auto& [name, expected] : vectors.under("trace."))
      EXPECT_MATCHES(at::tensor(series(name, 0)), expected, name == "kind" ? 0 : tolerance) << name;
    for (const auto& [tag, values] : upstream_log()) {
      EXPECT_MATCHES(at::tensor(values).slice(0, first_logged, {}, every), vectors["log." + tag],
                     tolerance)
          << tag;
    }
  }

  /// Weights move little, so their changes must match too.
  void expect_weights_match(const Vectors& vectors, const std::string& stage,
                            const std::string& model) {
    const TensorMap ours = latest_tensors(folder / "run", model);
    for (const auto& [name, expected] : vectors.under(fmt::format("{}.{}.", stage, model))) {
      EXPECT_MATCHES(ours.at(name), expected, tolerance) << model << "." << name;
      const Tensor change = expected - vectors[model.substr(0, 1) + "." + name];
      EXPECT_LE((ours.at(name) - expected.cpu()).abs().max().item<double>(),
                (0.01 * change.abs().max() + 1e-6 * expected.abs().max()).item<double>())
          << model << "." << name;
    }
  }

  TempFolder folder;
  Outcome outcome;
};

TEST_F(AsganTrajectory, WithTheRecipesSwitchesIsMatchedByTheShippedGraph) {
  const Vectors vectors("asgan/train_basic");
  ASSERT_NO_FATAL_FAILURE(run("basic", vectors));
  expect_steps_match(vectors, 6, 2);
  for (const char* model : {"g", "d", "g_ema"}) expect_weights_match(vectors, "final", model);
  const std::vector<nlohmann::json> lines = read_metrics(folder / "run");
  const auto scores =
      std::ranges::find_if(lines, [](auto& line) { return line.contains("valid/kl"); });
  ASSERT_NE(scores, lines.end());
  TensorMap ours;
  for (const auto& [theirs, name] :
       std::map<std::string, std::string>{{"fad", "frechet"},
                                          {"approx_kl_div", "kl"},
                                          {"g_loss", "g_loss"},
                                          {"d_loss", "d_loss"},
                                          {"min_cosim_dists/c_fake_nearest_dist", "from_fake"},
                                          {"min_cosim_dists/c_real_nearest_dist", "from_real"},
                                          {"fake_closest_to_real_perc", "fake_share"},
                                          {"real_closest_to_fake_perc", "real_share"}})
    ours[theirs] = at::scalar_tensor(scores->at("valid/" + name).get<double>());
  ours["approx_kl_div"] /= 200;  // Upstream divides by the bins.
  EXPECT_MATCHES(ours, vectors.under("log.validation/"), tolerance);
}

TEST_F(AsganTrajectory, IsMatchedAfterOneTurnOfEach) {
  const Vectors vectors("asgan/train_basic");
  ASSERT_NO_FATAL_FAILURE(run("basic", vectors, {.stop_at = 2}));
  for (const char* model : {"g", "d"}) expect_weights_match(vectors, "step1", model);
}

TEST_F(AsganTrajectory, WithSkipsAndGatesIsMatchedByTheShippedGraph) {
  const Vectors vectors("asgan/train_control");
  ASSERT_NO_FATAL_FAILURE(run("control", vectors));
  expect_steps_match(vectors, 10, 5);
  for (const char* model : {"g", "d", "g_ema"}) expect_weights_match(vectors, "final", model);
}

std::string with_ada(const std::string& nodes) {
  return fmt::format(
      "include = '{}'\n[state]\np = 1.0\nr_t = 0.6\nada_batches = 0\nada_logits = 0\nada_signs = "
      "0\n{}",
      shipped_graph("lib/ada.toml").string(), nodes);
}

TEST(AdaController, MatchesTheReference) {
  const Vectors vectors("asgan/controller");
  for (const auto& [name, start] : {std::pair{"high", 0.8}, std::pair{"low", 0.012}}) {
    TempFolder folder;
    const TensorMap expected = vectors.under(fmt::format("out.{}.", name));
    const Outcome outcome =
        run_graph_text(folder, with_ada(R"toml(
[flow.f]
[f]
logits = { type = "hook" }
steer  = { type = "ada_controller", in = "at(logits, step)" }
probe  = { type = "probe", in = { p = "state.p", rt = "state.r_t" } }
)toml"),
                       {.overrides = {fmt::format("f.logits.in=\"'in.{}.logits'\"", name),
                                      fmt::format("state.p={}", start),
                                      fmt::format("flow.f.steps={}", expected.at("p").size(0))},
                        .on_hook = answering_from(vectors)});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    for (const auto& [wire, values] : expected)
      EXPECT_MATCHES(at::tensor(outcome.numbers(wire)), values, 1e-6) << name << " " << wire;
  }
}

/// The uniform draws that give the reference's stretches.
Tensor mix_draws(const Vectors& vectors) {
  std::vector<Tensor> stretches;
  for (const std::string side : {"a", "b"}) {
    const Tensor length = vectors["in.len_" + side];
    stretches.push_back(
        at::stack({(length + 0.5) / 6, (vectors["in.dst_" + side] + 0.5) / (10 - length),
                   (vectors["in.src_" + side] + 0.5) / (10 - length),
                   vectors["in.mix"].select(1, std::ssize(stretches))},
                  1));
  }
  return at::stack(stretches, 1);
}

TEST(AdaAugmenter, MatchesTheReference) {
  constexpr double tolerance = 2e-6;
  const Vectors vectors("asgan/augment");
  const Value::List stored = {vectors["in.real"],
                              vectors["in.fake"],
                              vectors["in.noise_real"],
                              vectors["in.noise_fake"],
                              vectors["in.scale_normal"].select(1, 0).view({-1, 1, 1}),
                              vectors["in.scale_normal"].select(1, 1).view({-1, 1, 1}),
                              mix_draws(vectors),
                              vectors["in.cotangent"]};
  const std::string graph = with_ada(R"toml(
[subgraph.ada_augment]
inputs = ["real", "fake", "stored"]
[ada_augment]
noise.in = { real = "at(stored, 2)", fake = "at(stored, 3)" }
gain.in  = { real = "at(stored, 4)", fake = "at(stored, 5)" }
mixed.in.draws = "at(stored, 6)"
[flow.f]
[f]
stored = { type = "hook", in = 0 }
fake   = { type = "watch", in = "at(stored, 1)" }
shown  = { type = "ada_augment", in = { real = "at(stored, 0)", fake = "fake", stored = "stored" } }
slope  = { type = "gradient", in = { of = "shown.fake * at(stored, 7)", wrt = "fake" } }
probe  = { type = "probe", in = { real = "shown.real", fake = "shown.fake", slope = "slope" } }
)toml");
  // Upstream's fourth transform, swap, changes nothing.
  for (const std::string firing : {"noise", "scale", "mix", "swap", "all"}) {
    TempFolder folder;
    Trial trial{.on_hook = [&](Call& call) { call.out("value", stored); }};
    for (const auto& [name, node] :
         {std::pair{"noise", "noise"}, std::pair{"scale", "gain"}, std::pair{"mix", "mixed"}}) {
      if (firing != "all" && firing != name)
        trial.overrides.push_back(fmt::format("ada_augment.{}.when=step > 0", node));
    }
    const Outcome outcome = run_graph_text(folder, graph, trial);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    for (const auto& [wire, expected] : vectors.under("out." + firing + "."))
      EXPECT_MATCHES(outcome.probed.at(wire)[0].tensor(), expected, tolerance)
          << firing << " " << wire;
    if (firing != "all") continue;
    EXPECT_MATCHES(outcome.probed.at("slope")[0].tensor(), vectors["grad.all.fake"], tolerance);
  }
}

}  // namespace
}  // namespace flowrun::test
