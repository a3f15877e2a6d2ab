
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Settings = GraphTest;

TEST_F(Settings, ListEveryKeyAndWhetherItMatters) {
  ASSERT_THAT(gan({"init=/w", "train.load.cache=/c", "train.d_backward.when=false"}), IsEmpty());
  for (const char* key : {"seed", "model.codec.filters", "optimizer.g.lr.floor", "train.load.short",
                          "train.fake.in.bandwidth", "train.average.needs"}) {
    EXPECT_FALSE(setting(key).harmless) << key;
  }
  for (const char* key : {"flow.train.steps", "init.from", "train.load.cache", "train.log.every",
                          "train.d_backward.optimizer", "valid.load.seconds"}) {
    EXPECT_TRUE(setting(key).harmless) << key;
  }
  EXPECT_EQ(setting("train.average.after").value, "\"g_update\"");
}

TEST_F(Settings, DoNotDependOnSpelling) {
  ASSERT_THAT(gan(), IsEmpty());
  const Texts plain = all_settings();
  ASSERT_THAT(gan({"train.l_t.in=mean( abs(data.audio-(fake)) )", "valid.load.seconds=1",
                   "train.files.shuffle=false", "lr.floor=0"}),
              IsEmpty());
  EXPECT_EQ(all_settings(), plain);
}

TEST_F(Settings, TheResolvedFileMeansTheSameFromAnotherFolder) {
  ASSERT_THAT(
      extend(R"([params]
note = { type = "text", default = "" }
[model.critic]
weights = "w/critic"
[subgraph.reader]
params = { cache = "" }
inputs = ["file"]
outputs = "load"
[reader.load]
type = "load"
in = "file"
cache = "${cache}"
[valid.files]
path = ["a", { path = "../b", weight = 2 }]
[valid.load]
type = "reader"
cache = "near"
[train.load]
type = "reader"
cache = "/far"
[train.log]
in."a b" = { value = "${note}\n" }
)",
             {"data=my \"${audio}\"", "note=${x}", "init=run", "steps=7", "train.l_t.after=stft"},
             "tiny"),
      IsEmpty());
  const Texts settings = all_settings();
  const std::string resolved = graph().resolved_toml;
  const std::filesystem::path here = std::filesystem::current_path();
  EXPECT_EQ(setting("valid.load/load.cache").value, Literal((here / "near").string()).str());
  std::filesystem::current_path(folder.path());
  const Texts errors = load_request({folder.write("run/graph.toml", resolved)});
  std::filesystem::current_path(here);
  ASSERT_THAT(errors, IsEmpty());
  EXPECT_EQ(all_settings(), settings);
  EXPECT_EQ(graph().resolved_toml, resolved);
}

TEST_F(Settings, TheResolvedFileKeepsItsParamsAndChoosesNoPreset) {
  ASSERT_THAT(gan(), IsEmpty());
  ASSERT_THAT(load_request({folder.write("resolved.toml", graph().resolved_toml), {"batch=5"}}),
              IsEmpty());
  EXPECT_THAT(graph().notices, IsEmpty());
  EXPECT_EQ(node("data").options.integer("size"), 5);
  EXPECT_EQ(node("load").options.number("seconds"), 0.5);
}

}  // namespace
}  // namespace flowrun::test
