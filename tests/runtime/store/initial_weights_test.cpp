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
  Init() { run_graph_text(folder_, graph_, {.settings = {.out = source_}}); }

  Outcome start(std::vector<std::string> overrides) {
    remove_all(folder_ / "run");
    overrides.emplace_back("steps=0");
    return run_graph_text(folder_, graph_, {.overrides = std::move(overrides)});
  }

  [[nodiscard]] double weight(const std::string& run, const std::string& model) const {
    return latest_tensors(folder_ / run, model).at("w").item<double>();
  }

  std::string odd_file() {
    return folder_.write("odd.safetensors", encode_safetensors({{"w", at::full({1}, 7.0)},
                                                                {"seen", at::zeros({2})},
                                                                {"extra", at::zeros({})}}));
  }

  TempFolder folder_;
  std::filesystem::path source_ = folder_ / "source";
  std::string graph_ = small_graph + "[model.twin]\ncopy_of = \"m\"\n";
};

TEST_F(Init, TakesWeightsFromARunACheckpointOrAFileAndNothingElse) {
  ASSERT_LT(weight("source", "m"), 0.9);
  for (const char* part : {"", "checkpoints/latest", "checkpoints/step-00000006/m.safetensors"}) {
    const Outcome outcome = start({"init=" + (source_ / part).string()});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(weight("run", "m"), weight("source", "m"));
    EXPECT_EQ(weight("run", "twin"), weight("source", "m"));
    EXPECT_EQ(latest_tensors(folder_ / "run", "optimizer.o").at("updates").item<int>(), 0);
  }
}

TEST_F(Init, LoadsChosenModelsUnderOtherNames) {
  ASSERT_EQ(start({"init=" + source_.string(), R"(init.models={twin="m"})"}).status, 0);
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
  resize_file(source_ / "checkpoints/latest/m.safetensors", 20);
  create_directory(folder_ / "empty");
  for (const auto& place : {folder_ / "nowhere", folder_ / "empty", source_,
                            folder_.write("text.safetensors", "text")}) {
    const Outcome outcome = start({"init=" + place.string()});
    EXPECT_EQ(outcome.status, 2) << place;
    EXPECT_THAT(outcome.err, HasSubstr(place.string()));
    EXPECT_FALSE(exists(folder_ / "run/checkpoints"));
  }
}

TEST_F(Init, IsNotAppliedAgainOnResuming) {
  const std::vector<std::string> overrides{"init=" + source_.string()};
  run_graph_text(folder_, graph_,
                 {.overrides = overrides, .settings = {.out = folder_ / "straight"}});
  run_graph_text(folder_, graph_, {.overrides = overrides, .settings = {.stop_at = 3}});
  remove_all(source_);
  ASSERT_EQ(run_graph_text(folder_, graph_, {.overrides = overrides}).status, 0);
  EXPECT_EQ(weight("run", "m"), weight("straight", "m"));
}

}  // namespace
}  // namespace flowrun::test
