#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sndfile.hh>

#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/safetensors.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Tensor stacked(const std::vector<Value>& steps) {
  std::vector<Tensor> rows;
  rows.reserve(steps.size());
  for (const Value& value : steps)
    rows.push_back(value.is_list() ? at::stack(value.tensors()) : value.tensor());
  return at::stack(rows);
}

double gradient_norm(const Optimizer& optimizer, const std::string& prefix) {
  double squares = 0;
  for (std::size_t i = 0; i < optimizer.names().size(); ++i) {
    if (optimizer.names()[i].starts_with(prefix))
      squares += optimizer.gradients()[i].square().sum().item<double>();
  }
  return std::sqrt(squares);
}

TEST(EncodecTrajectory, IsMatchedByTheShippedGraphOnTheRealExecutor) {
  constexpr double tolerance = 1e-4;
  const Vectors vectors("encodec/trajectory");
  TempFolder folder;
  folder.write("start/codec.safetensors", encode_safetensors(vectors.under("w.")));
  folder.write("start/critic.safetensors", encode_safetensors(vectors.under("wd.")));
  const Tensor clips = vectors["in.x"].flatten(0, 2).cpu();
  create_directory(folder / "clips");
  for (std::int64_t i = 0; i < clips.size(0); ++i) {
    SndfileHandle(folder / fmt::format("clips/{}.wav", i), SFM_WRITE,
                  SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, 24'000)
        .write(clips[i].data_ptr<float>(), clips.size(1));
  }

  std::vector<double> codec_norms;
  Trial trial{
      .overrides = {"data=" + (folder / "clips").string(), "init=" + (folder / "start").string()},
      .settings = {.out = folder / "run", .threads = 2, .stop_at = 5}};
  trial.on_probe = [&](Call& call) {
    const Optimizer& optimizer = frame_of(call).session().optimizer(0);
    if (optimizer.gradients().empty()) return;
    codec_norms.push_back(gradient_norm(optimizer, "codec.encoder."));
    codec_norms.push_back(gradient_norm(optimizer, "codec.decoder."));
  };
  const Outcome outcome =
      run_graph_file(FLOWRUN_SOURCE_DIR "/tests/data/encodec/trajectory.toml", trial);
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  const auto probed = [&](const std::string& wire) { return stacked(outcome.probed.at(wire)); };
  for (const auto& [name, expected] : vectors.under("loss."))
    EXPECT_MATCHES(probed(name), expected, tolerance) << name;
  EXPECT_MATCHES(probed("y")[0], vectors["step.y0"], tolerance);
  EXPECT_TRUE(probed("codes").equal(vectors["step.codes"].to(at::kCPU, at::kLong)));
  EXPECT_MATCHES(probed("lr"), vectors["step.lr"], tolerance);
  const Tensor norms = probed("avg_norm") / at::tensor({1, 1, 3, 1});
  for (int term = 0; term < 4; ++term) {
    EXPECT_MATCHES(norms.select(1, term), vectors["step.avg_norm"].select(1, term), tolerance)
        << term;
  }
  EXPECT_MATCHES(at::tensor(codec_norms).view({5, 2}), vectors["step.grad_norm"].narrow(1, 0, 2),
                 tolerance);
  EXPECT_MATCHES(probed("d_norm"), vectors["step.grad_norm"].select(1, 2), tolerance);
  EXPECT_MATCHES(latest_tensors(folder / "run", "codec"), vectors.under("final."), tolerance);
  EXPECT_MATCHES(latest_tensors(folder / "run", "critic"), vectors.under("final_d."), tolerance);
}

TEST(EncodecSchedule, IsMatchedAtEveryStep) {
  for (const auto& [name, expected] : Vectors("encodec/lr_schedule").under("lr.N")) {
    const std::string schedule = fmt::format(
        "3e-4 * where(step < {0}, 1e-4 ** (1 - step / max({0}, 1)), "
        "0.1 + 0.45 * (1 + cos(pi * step / (steps - {0}))))",
        name.substr(name.find('W') + 1));
    TempFolder folder;
    const Outcome outcome = run_graph_text(
        folder, small_graph + probe(R"(lr = "update.lr")"),
        {.overrides = {fmt::format("steps={}", expected.numel()), "optimizer.o.lr=" + schedule}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_LE((at::tensor(outcome.numbers("lr")) / expected.cpu() - 1).abs().max().item<double>(),
              1e-6)
        << name;
  }
}

}  // namespace
}  // namespace flowrun::test
