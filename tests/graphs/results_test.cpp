// What the recipes' flows may replace, and what they may not.
#include "runtime/files.h"
#include "tests/support/audio_run.h"

namespace flowrun::test {
namespace {

namespace fs = std::filesystem;

class Results : public AudioRun {
 protected:
  Results() { record("takes", 2); }

  static Outcome write(const std::string& name, const std::string& flow,
                       std::vector<std::string> arguments, bool overwrite = false) {
    arguments.emplace_back("init.untrained=true");
    return recipe(name, arguments, {.flow = flow, .overwrite = overwrite});
  }
};

TEST_F(Results, ReplaceOnlyWhatTheSameCommandWroteAndNoOneChanged) {
  const std::vector<std::string> command = {"input=takes", "output=new"};
  ASSERT_THAT(write("encodec", "reconstruct", command), Succeeds());
  EXPECT_THAT(write("encodec", "reconstruct", {command[1], command[0]}), Succeeds());
  EXPECT_THAT(write("encodec", "reconstruct", {command[0], command[1], "bandwidth=3"}),
              IsRefused("--overwrite"));

  // The refusal comes before the first file is written.
  fs::remove("new/take0.wav");
  append_file("new/take1.wav", "tags");
  EXPECT_THAT(write("encodec", "reconstruct", command), IsRefused("take1.wav"));
  EXPECT_FALSE(fs::exists("new/take0.wav"));
  EXPECT_THAT(write("encodec", "reconstruct", command, /*overwrite=*/true), Succeeds());
  EXPECT_THAT(write("encodec", "reconstruct", command), Succeeds());

  record("more", 1, 2);
  EXPECT_THAT(write("encodec", "reconstruct", {"input=more", "output=new"}), Succeeds());
}

TEST_F(Results, OfEveryKindKeepTheUsersFiles) {
  struct Case {
    std::string recipe;
    std::string flow;
    std::vector<std::string> arguments;
    std::string file;
  };
  ASSERT_THAT(write("encodec", "encode", {"input=takes", "output=codes"}), Succeeds());
  for (const auto& [name, flow, arguments, file] : std::vector<Case>{
           {"encodec", "decode", {"input=codes", "output=a"}, "a/take1.wav"},
           {"encodec", "encode", {"input=takes/take0.wav", "output=b.ecdc"}, "b.ecdc"},
           {"encodec", "score", {"input=takes", "output=c.csv"}, "c-summary.csv"},
           {"encodec", "export", {"output=d"}, "d/preprocessor_config.json"},
           {"asgan", "generate", {"count=2", "output=e"}, "e/00000001.wav"},
           {"asgan", "features", {"input=takes", "output=f"}, "f/take1.npy"},
           {"hifigan", "reconstruct", {"input=takes", "output=g"}, "g/take1.wav"},
           {"jen1",
            "store",
            {"data=takes", "captions=names", "output=h"},
            "h/take1-chunk000002.safetensors"},
           {"deep_privacy2",
            "inpaint",
            {"input=builtin:images", "inpaint.files.limit=1", "box=[1, 1, 9, 9]", "output=i.png"},
            "i.png"}}) {
    folder.write(file, "mine");
    EXPECT_THAT(write(name, flow, arguments), IsRefused(file + "' exists")) << flow;
    EXPECT_EQ(read_file(file), "mine");
  }
}

TEST_F(Results, NeverReplaceInputsGraphsOrWeights) {
  ASSERT_THAT(recipe("encodec", {"steps=1", "validate=false"}, {.out = "codec"}), Succeeds());
  fs::copy_file("codec/checkpoints/latest/codec.safetensors", "lone.safetensors");
  folder.write("list.csv", "path\ntakes/take0.wav\n");
  const std::string input = "input=takes/take0.wav";
  const auto is_kept = IsRefused("never overwrites");
  EXPECT_THAT(
      write("encodec", "encode", {"init=lone.safetensors", input, "output=lone.safetensors"}, true),
      is_kept);
  EXPECT_THAT(write("encodec", "encode",
                    {input, "output=codec/checkpoints/latest/critic.safetensors"}, true),
              is_kept);
  EXPECT_THAT(write("encodec", "score", {"input=list.csv", "output=list.csv"}, true), is_kept);
  EXPECT_THAT(write("encodec", "reconstruct", {"input=takes", "output=takes"}, true),
              IsRefused("overwrite the input"));
  EXPECT_THAT(train({}, {.overwrite = true, .trace = "base.toml"}), is_kept);
}

TEST_F(Results, OfATrainingAreItsOwnWhenItResumes) {
  const std::string writing =
      "[valid.write]\ntype = 'write_audio'\nin = 'fake'\nfolder = 'heard'\n";
  ASSERT_THAT(train({"steps=2"}, {.trace = "trace.json"}, writing), Succeeds());
  EXPECT_THAT(train({"steps=4"}, {.trace = "trace.json"}, writing), Succeeds());
  EXPECT_THAT(train({}, {.out = "other"}, writing), IsRefused("heard/00000000.wav"));
}

}  // namespace
}  // namespace flowrun::test
