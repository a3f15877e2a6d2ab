#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/safetensors.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Init : public testing::Test {
 protected:
  Init() { run_graph_text(folder, graph, {.settings = {.out = source}}); }

  Outcome start(std::vector<std::string> overrides) {
    remove_all(folder / "run");
    overrides.emplace_back("steps=0");
    return run_graph_text(folder, graph, {.overrides = std::move(overrides)});
  }

  [[nodiscard]] double weight(const std::string& run, const std::string& model) const {
    return latest_tensors(folder / run, model).at("w").item<double>();
  }

  std::string odd_file() {
    return folder.write("odd.safetensors", encode_safetensors({{"w", at::full({1}, 7.0)},
                                                               {"seen", at::zeros({2})},
                                                               {"extra", at::zeros({})}}));
  }

  TempFolder folder;
  std::filesystem::path source = folder / "source";
  std::string graph = small_graph + "[model.twin]\ncopy_of = \"m\"\n";
};

TEST_F(Init, TakesWeightsFromARunACheckpointOrAFileAndNothingElse) {
  ASSERT_LT(weight("source", "m"), 0.9);
  for (const char* part : {"", "checkpoints/latest", "checkpoints/step-00000006/m.safetensors"}) {
    const Outcome outcome = start({"init=" + (source / part).string()});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(weight("run", "m"), weight("source", "m"));
    EXPECT_EQ(weight("run", "twin"), weight("source", "m"));
    EXPECT_EQ(latest_tensors(folder / "run", "optimizer.o").at("updates").item<int>(), 0);
  }
}

TEST_F(Init, AFrozenModelComesFromItsOwnWeightsAndOnlyWhereItIsUsed) {
  const std::string with_teacher = graph + R"toml(
[model.teacher]
type = "scale"
[train.taught]
type  = "forward"
model = "teacher"
in.x  = "data.x"
when  = false
[flow.ask]
[ask]
own   = { type = "forward", model = "m", in.x = "ones([1])" }
other = { type = "forward", model = "teacher", in.x = "ones([1])" }
probe = { type = "probe", in = { own = "own", other = "other" } }
)toml";
  const std::string trained =
      "model.teacher.weights=" + (source / "checkpoints/latest/m.safetensors").string();
  const Outcome unused =
      run_graph_text(folder, with_teacher, {{"model.teacher.weights=nowhere", "steps=2"}});
  ASSERT_EQ(unused.status, 0) << unused.err;
  EXPECT_FALSE(latest_checkpoint_files(folder / "run").contains("teacher.safetensors"));

  const Outcome asked = run_graph_text(folder, with_teacher, {{trained}, "", {.flow = "ask"}});
  ASSERT_EQ(asked.status, 0) << asked.err;
  EXPECT_EQ(asked.numbers("own").at(0), weight("run", "m"));
  EXPECT_EQ(asked.numbers("other").at(0), weight("source", "m"));

  const Outcome joined = run_graph_text(
      folder, with_teacher, {{trained, "train.taught.when=true"}, "", {.accept_changes = true}});
  ASSERT_EQ(joined.status, 0) << joined.err;
  EXPECT_EQ(weight("run", "teacher"), weight("source", "m"));
}

TEST_F(Init, LoadsChosenModelsUnderOtherNames) {
  ASSERT_EQ(start({"init=" + source.string(), R"(init.models={twin="m"})"}).status, 0);
  EXPECT_EQ(weight("run", "m"), 1);
  EXPECT_EQ(weight("run", "twin"), weight("source", "m"));
}

TEST_F(Init, ListsAllThatDoesNotFit) {
  const auto lists_all = AllOf(HasSubstr("missing: lasting"), HasSubstr("unused: extra"),
                               HasSubstr("misshapen: seen is stored with shape [2], but needs []"));
  const Outcome refused = start({"init=" + odd_file()});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, AllOf(lists_all, HasSubstr("init.partial=true")));

  const Outcome partial = start({"init=" + odd_file(), "init.partial=true"});
  EXPECT_THAT(partial.err, lists_all);
  EXPECT_EQ(weight("run", "m"), 7);
}

TEST_F(Init, ThatCannotBeLoadedIsFatal) {
  resize_file(source / "checkpoints/latest/m.safetensors", 20);
  create_directory(folder / "empty");
  for (const auto& place :
       {folder / "nowhere", folder / "empty", source, folder.write("text.safetensors", "text")}) {
    const Outcome outcome = start({"init=" + place.string()});
    EXPECT_EQ(outcome.status, 2) << place;
    EXPECT_THAT(outcome.err, HasSubstr(place.string()));
    EXPECT_FALSE(exists(folder / "run/checkpoints"));
  }
}

TEST_F(Init, IsNotAppliedAgainOnResuming) {
  const std::vector<std::string> overrides{"init=" + source.string()};
  run_graph_text(folder, graph, {.overrides = overrides, .settings = {.out = folder / "straight"}});
  run_graph_text(folder, graph, {.overrides = overrides, .settings = {.stop_at = 3}});
  remove_all(source);
  ASSERT_EQ(run_graph_text(folder, graph, {.overrides = overrides}).status, 0);
  EXPECT_EQ(weight("run", "m"), weight("straight", "m"));
}

}  // namespace
}  // namespace flowrun::test
