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

class Jen1Vectors : public testing::Test {
 protected:
  void SetUp() override {
    folder.write("start/unet.safetensors", encode_safetensors(weights.under("")));
    folder.write("start/prompt.safetensors",
                 encode_safetensors(training.under("conditioners.prompt.")));
  }

  Outcome run(const std::string& flow, Trial trial) {
    trial.overrides.push_back("init=" + (folder / "start").string());
    trial.settings = {.flow = flow, .out = folder / fmt::format("run{}", ++runs)};
    Outcome outcome = run_graph_file(FLOWRUN_SOURCE_DIR "/tests/data/jen1/vectors.toml", trial);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  static std::function<void(Call&)> answering(const Vectors& vectors, const std::string& x0) {
    return [&vectors, x0](Call& call) {
      const std::string& name = call.in("value").text();
      Value answer;
      if (name == "in.step_noise") {
        answer = vectors[name][std::min<std::int64_t>(frame_of(call).rounds.back(), 4)];
      } else if (name == "x0" || name.starts_with("in.")) {
        answer = vectors[name == "x0" ? x0 : name];
      }
      call.out("value", answer);
    };
  }

  void answer_in_training(Call& call) const {
    const std::string& node = frame_of(call).pass().flow->nodes[frame_of(call).node].name;
    const std::int64_t part = node.starts_with("music_cont") ? 2
                              : node.starts_with("music")    ? 1
                                                             : 0;
    const std::string& name = call.in("value").text();
    Value answer;
    if (name.starts_with("in.")) {
      const Tensor stored = training[name][call.step()];
      answer = stored.dim() == 0 ? stored : stored.chunk(3)[part];
    } else if (part == 1 || (part == 2 && name == "length")) {
      answer = training[(part == 1 ? "in.inpaint_" : "in.cont_") + name][call.step()];
    }
    call.out("value", answer);
  }

  const Vectors weights{"jen1/weights"};
  const Vectors training{"jen1/train"};
  TempFolder folder;
  int runs = 0;
};

TEST_F(Jen1Vectors, EachObjectiveGivesItsLossAndGradients) {
  const Vectors vectors("jen1/losses");
  const std::map<std::string, std::vector<std::string>> cases = {
      {"noise_l2", {}},
      {"x0_l2", {"objective=x0"}},
      {"v_l2", {"objective=v"}},
      {"v_l1_cosine_causal", {"objective=v", "loss=l1", "schedule=cosine", "causal=true"}},
      {"vdm_l2", {"schedule=continuous"}},
      {"default", {"train_guidance=0.8", "text_dropout=0.2"}}};
  for (const auto& [name, own] : cases) {
    SCOPED_TRACE(name);
    TensorMap gradients;
    Trial trial{.overrides = {"train_guidance=1", "text_dropout=0"},
                .on_hook = answering(vectors, "in.x0")};
    trial.overrides.insert(trial.overrides.end(), own.begin(), own.end());
    trial.on_probe = [&](const Call& call) {
      const Optimizer& optimizer = frame_of(call).session().optimizer(0);
      for (std::size_t i = 0; i < optimizer.gradients().size(); ++i) {
        if (optimizer.names()[i].starts_with("unet."))
          gradients[optimizer.names()[i].substr(5)] = optimizer.gradients()[i];
      }
    };
    const Outcome outcome = run("one_loss", trial);
    const char* noised = name == "vdm_l2" ? "vdm" : name.ends_with("causal") ? "cosine" : "linear";
    EXPECT_MATCHES(outcome.probed.at("x_t").at(0).tensor(), vectors[fmt::format("x_t.{}", noised)],
                   2e-5);
    EXPECT_MATCHES(outcome.probed.at("loss").at(0).tensor(), vectors[name + ".loss"], 2e-5);
    EXPECT_MATCHES(gradients, vectors.under(name + ".grad."), 2e-4);
    EXPECT_TRUE(norms_match(gradients, vectors[name + ".grad_norms"]));
  }
}

TEST_F(Jen1Vectors, EachSamplerTakesItsSteps) {
  const Vectors vectors("jen1/sampling");
  const std::map<std::string, std::vector<std::string>> cases = {
      {"ddim_noise", {"sample_steps=4", "guidance=2"}},
      {"ddim_noise_clamp", {"sample_steps=4", "clamp=true"}},
      {"ddim_v_causal", {"sample_steps=3", "objective=v", "eta=0", "guidance=2", "causal=true"}},
      {"ddim_x0", {"sample_steps=3", "objective=x0", "schedule=cosine", "eta=0.5", "guidance=1"}},
      {"ddpm_v",
       {"sample_steps=6", "sampler=ddpm", "objective=v", "schedule=cosine", "timesteps=6",
        "guidance=1"}},
      {"vdm", {"sample_steps=4", "schedule=continuous", "guidance=2"}}};
  for (const auto& [name, overrides] : cases) {
    const Outcome outcome =
        run("one_sample", {.overrides = overrides, .on_hook = answering(vectors, "in.start")});
    const TensorMap steps = vectors.under(name + ".step");
    ASSERT_EQ(outcome.probed.at("x").size(), steps.size() + 1) << name;
    for (const auto& [step, expected] : steps)
      EXPECT_MATCHES(outcome.probed.at("x")[std::stoi(step) + 1].tensor(), expected, 5e-4)
          << name << step;
  }
}

TEST_F(Jen1Vectors, TheShippedGraphFollowsTheTrainingRun) {
  for (std::int64_t item = 0; item < 24; ++item) {
    const auto of = [&](const char* name) { return training[name].flatten(0, 1)[item].cpu(); };
    const Tensor mask = of("in.text_mask").to(at::kLong);
    folder.write(fmt::format("data/{:02}.safetensors", item),
                 encode_safetensors({{"latent", of("in.latent")},
                                     {"states", of("in.text_hidden")},
                                     {"mask", mask},
                                     {"ids", mask}}));
  }
  const std::string data = (folder / "data").string();
  const Outcome outcome = run("train", {.overrides = {"data=" + data, "valid_data=" + data},
                                        .on_hook = [&](Call& call) { answer_in_training(call); }});
  EXPECT_MATCHES(at::stack(Value(outcome.probed.at("task_loss")).tensors()), training["task_loss"],
                 2e-4);
  for (const char* name : {"grad_norm", "lr"})
    EXPECT_MATCHES(at::tensor(outcome.numbers(name)), training[name], 2e-4) << name;
  TensorMap changes;
  for (const auto& [name, tensor] : latest_tensors(folder / "run1", "unet"))
    changes[name] = tensor - weights[name].cpu();
  for (const auto& [name, tensor] : latest_tensors(folder / "run1", "prompt"))
    changes["conditioners.prompt." + name] = tensor - training["conditioners.prompt." + name].cpu();
  EXPECT_MATCHES(changes, training.under("delta."), 5e-3);
}

}  // namespace
}  // namespace flowrun::test
