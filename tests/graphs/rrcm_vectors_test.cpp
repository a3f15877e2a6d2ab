#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/safetensors.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class RrcmVectors : public testing::Test {
 protected:
  using Words = std::vector<std::string>;

  void store(const std::string& model, const TensorMap& tensors) {
    folder.write("start/" + model + ".safetensors", encode_safetensors(tensors));
  }

  Outcome run(Trial trial, const Words& more = {}) {
    trial.overrides.insert(trial.overrides.end(), more.begin(), more.end());
    trial.overrides.push_back("init=" + (folder / "start").string());
    trial.settings.out = out = folder / fmt::format("run{}", ++runs);
    Outcome outcome = run_graph_file(FLOWRUN_SOURCE_DIR "/tests/data/rrcm/vectors.toml", trial);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  /// Keeps an optimizer's gradients under "<prefix><name within its model>".
  static void take_gradients(const Call& call, int index,
                             const std::map<std::string, std::string>& prefixes, TensorMap& into) {
    const Optimizer& optimizer = frame_of(call).session().optimizer(index);
    for (std::size_t i = 0; i < optimizer.gradients().size(); ++i) {
      const std::string& name = optimizer.names()[i];
      into[prefixes.at(name.substr(0, name.find('.'))) + name.substr(name.find('.'))] =
          optimizer.gradients()[i];
    }
  }

  /// Zeros for every input, and a clock that the test sets before each step.
  std::map<std::string, Tensor> at_updates(const Tensor& updates, const Words& overrides,
                                           const std::string& preset) {
    store("online", Vectors("rrcm/vit_forward").under("weights."));
    const auto answer = [&](Call& call) {
      const std::string& name = call.in("value").text();
      call.out("value", name == "in.index" || name == "in.overflow"
                            ? Value(0)
                            : Value(at::zeros({6, 3, 8, 8}, frame_of(call).session().device())));
      if (name == "in.x")
        frame_of(call).session().optimizer(0).state().at("updates").copy_(updates[call.step()]);
    };
    const Outcome outcome =
        run({.overrides = overrides, .preset = preset, .on_hook = answer},
            {"flow.train.until=false", fmt::format("flow.train.steps={}", updates.size(0))});
    std::map<std::string, Tensor> series;
    for (const char* wire : {"num_scales", "lr", "tau", "target_ema"})
      series[wire] = at::tensor(outcome.numbers(wire));
    return series;
  }

  void expect_trajectory(const std::string& variant, const Words& overrides, double tolerance) {
    const Vectors vectors("rrcm/trajectory");
    store("online", vectors.under("init."));
    std::vector<double> scales;
    const auto answer = [&](Call& call) {
      const Tensor all = vectors[call.in("value").text()];
      const Tensor now = all[call.step() % all.size(0)];
      call.out("value", now.dim() == 0 ? Value(now.item<std::int64_t>()) : Value(now));
    };
    const auto note_scale = [&](const Call& call) {
      if (call.inputs()[0].name == "grad_norm")
        scales.push_back(frame_of(call).session().optimizer(0).loss_scale());
    };
    const Outcome outcome =
        run({.overrides = overrides,
             .preset = variant == "r" ? "r" : "",
             .on_probe = note_scale,
             .on_hook = answer},
            {"steps=8", "warmup=2", "lr=3e-3", "decay=0.3", "levels_min=4", "levels_max=16",
             "log_every=4", "precision=fp16", "init.models=['online']"});
    TensorMap ours = {{"iter.scale_after", at::tensor(scales)}};
    for (const std::string wire : {"step", "num_scales", "lr", "loss", "tau"})
      ours["iter." + wire] = at::tensor(outcome.numbers(wire));
    for (const std::string wire : {"contrastive", "consistency"})
      ours["iter." + wire] = at::stack(Value(outcome.probed.at(wire)).tensors()).mean(1);
    for (const std::string wire : {"grad_norm", "param_norm"})
      ours["update." + wire] = at::tensor(outcome.numbers(wire));
    if (variant == "r") ours["update.grad_norm"].slice(0, 2).clamp_max_(2);
    for (const auto& [theirs, file] : {std::pair("online", "online"),
                                       {"target", "target"},
                                       {"ema", variant == "r" ? "nnet_ema" : "target"}}) {
      for (const auto& [name, tensor] : latest_tensors(out, file))
        ours[fmt::format("final.{}.{}", theirs, name)] = tensor;
    }
    const std::vector<nlohmann::json> lines = read_metrics(out);
    ASSERT_EQ(lines.size(), 2);
    for (const auto& entry : lines[0].items()) {
      if (entry.key().starts_with("train/"))
        ours["log." + entry.key().substr(6)] =
            at::tensor({entry.value().get<double>(), lines[1].value(entry.key(), 0.0)});
    }
    EXPECT_MATCHES(ours, vectors.under(variant + "."), tolerance);
    EXPECT_MATCHES(ours["iter.scale_after"], vectors[variant + ".iter.scale_after"], 1e-6);
  }

  TempFolder folder;
  std::filesystem::path out;
  int runs = 0;
};

TEST_F(RrcmVectors, TheSchedulesMatch) {
  const Vectors vectors("rrcm/schedules");
  const auto expect_equal = [&](const Tensor& ours, const std::string& name) {
    EXPECT_TRUE(at::allclose(ours, vectors[name].to(at::kCPU, at::kDouble), 1e-9, 1e-15))
        << name << ours << vectors[name];
  };
  const std::string only_online = "init.models=['online']";
  auto e = at_updates(vectors["e.step"], {only_online, "tau_steps=cosine", "tau_start=0.2"}, "");
  expect_equal(e["num_scales"], "e.num_scales");
  expect_equal(e["lr"], "e.lr");
  expect_equal(e["tau"], "e.tau_cosine");
  expect_equal(at_updates(vectors["e.step"], {only_online, "lr_floor=0.1"}, "")["lr"],
               "e.lr_floor");
  for (const auto& [prefix, preset] :
       {std::pair<std::string, std::string>("r_cifar.", "r"), {"r_imagenet.", "r_imagenet_b"}}) {
    auto r = at_updates(vectors[prefix + "step"], {only_online, "size=8", "batch=6"}, preset);
    for (const char* name : {"num_scales", "lr", "target_ema"})
      expect_equal(r[name], prefix + name);
  }
}

TEST_F(RrcmVectors, EachCaseOfTheLossMatches) {
  const Vectors vectors("rrcm/pretrain_loss");
  for (const std::string model : {"online", "target"}) store(model, vectors.under(model + "."));
  for (const std::string name : {"e_const", "e_interp", "e_last", "r"}) {
    SCOPED_TRACE(name);
    TensorMap ours;
    const auto answer = [&](Call& call) {
      const std::string& wanted = call.in("value").text();
      call.out("value", wanted == "in.overflow" ? Value(0)
                        : wanted == "in.index"
                            ? Value(vectors[name + ".index"].item<std::int64_t>())
                            : Value(vectors[wanted]));
    };
    const Outcome outcome = run(
        {.overrides = {"steps=1", "tau_start=0.3", "init.models=['online', 'target']",
                       fmt::format("levels_min={}", vectors[name + ".num_scales"].item<int>() - 1),
                       name == "e_interp" ? "tau_noise=interpolated" : "tau_noise=constant"},
         .preset = name == "r" ? "r" : "",
         .on_probe = [&](const Call& call) { take_gradients(call, 0, {{"online", "grad"}}, ours); },
         .on_hook = answer});
    for (const auto& [wire, values] : outcome.probed) ours[wire] = values.at(0).tensor();
    for (const char* model : {"online", "target"}) {
      for (const auto& [tensor, value] : latest_tensors(out, model))
        ours[fmt::format("after.{}.{}", model, tensor)] = value;
    }
    EXPECT_MATCHES(ours, vectors.under(name + "."), 1e-3);
  }
}

TEST_F(RrcmVectors, TheInterpolatedTemperatureMatchesAtEachLevel) {
  store("online", Vectors("rrcm/vit_forward").under("weights."));
  const auto answer = [&](Call& call) {
    const std::string& name = call.in("value").text();
    call.out("value", name == "in.overflow" ? Value(0)
                      : name == "in.index"
                          ? Value(call.step())
                          : Value(at::zeros({6, 3, 8, 8}, frame_of(call).session().device())));
  };
  const Outcome outcome =
      run({.on_hook = answer}, {"steps=20", "levels_max=20", "tau_start=0.2",
                                "tau_noise=interpolated", "init.models=['online']"});
  EXPECT_MATCHES(at::tensor(outcome.numbers("temperature")),
                 Vectors("rrcm/schedules")["tau_interpolated.21"].slice(0, 0, 20), 1e-5);
}

TEST_F(RrcmVectors, TheShippedGraphFollowsVariantEThroughAnOverflow) {
  expect_trajectory("e",
                    {"target_ema=0.9", "tau_steps=cosine", "tau_start=0.4", "tau_end=0.2",
                     "tau_noise=interpolated"},
                    1e-3);
}

TEST_F(RrcmVectors, TheShippedGraphFollowsVariantRThroughAnOverflow) {
  expect_trajectory("r",
                    {"target_ema=0.8", "target_end=0.99", "target_rise=3", "ema_decay=0.8",
                     "freeze_patches=true"},
                    3e-3);
}

TEST_F(RrcmVectors, FineTuningAndVotingMatch) {
  const Vectors vectors("rrcm/finetune_certify");
  TensorMap encoder = vectors.under("weights.base_model.");
  encoder.merge(Vectors("rrcm/vit_forward").under("weights."));
  store("online", encoder);
  store("head", vectors.under("weights.linear_head."));
  TensorMap ours;
  const auto through = [&](const std::string& flow, const Words& overrides) {
    const bool certifies = flow == "certify";
    const Tensor labels = vectors["ft.label"].slice(0, 0, certifies ? 1 : 4);
    const Tensor image = certifies ? vectors["vote.image"] * 255 : (vectors["ft.x"] + 1) * 127.5;
    const auto answer = [&](Call& call) {
      const std::string& name = call.in("value").text();
      const bool is_second =
          frame_of(call).pass().flow->nodes[frame_of(call).node].name.starts_with("second");
      Tensor given = name == "image" ? image : labels;
      if (name == "noise")
        given = certifies ? vectors["vote.noise"] : vectors["ft.noise"].chunk(2)[is_second ? 1 : 0];
      call.out("value", given);
    };
    const auto keep = [&](const Call& call) {
      if (flow == "finetune")
        take_gradients(call, 2, {{"online", "grad.base_model"}, {"head", "grad.linear_head"}},
                       ours);
    };
    return run({.overrides = overrides,
                .preset = "r",
                .settings = {.flow = flow},
                .on_probe = keep,
                .on_hook = answer},
               {"steps=1", "limit=1", "init.models=['online', 'head']"})
        .probed;
  };
  const auto first = [](const auto& probed, const char* wire) {
    return probed.at(wire).at(0).tensor();
  };
  const auto tuned = through("finetune", {});
  ours["logits"] = at::cat(Value(tuned.at("logits")).tensors());
  for (const char* wire : {"cross_entropy", "regulariser"}) ours[wire] = first(tuned, wire);
  const auto voted = through("certify", {"sigma=0.5", "votes=24", "certify.few.votes=24"});
  EXPECT_MATCHES(first(voted, "logits"), vectors["vote.logits"], 3e-4);
  EXPECT_MATCHES(first(voted, "counts"), vectors["vote.counts"], 0);
  ours["clean_logits_no_norm"] = first(through("probe", {"final_norm=false"}), "logits");
  ours["nearest_index"] =
      at::stack({first(tuned, "nearest_index"), first(voted, "nearest_index"),
                 first(through("certify", {"sigma=1", "votes=24", "certify.few.votes=24"}),
                       "nearest_index")});
  TensorMap expected = vectors.under("ft.");
  for (const char* input : {"x", "label", "noise"}) expected.erase(input);
  EXPECT_MATCHES(ours, expected, 3e-4);
}

}  // namespace
}  // namespace flowrun::test
