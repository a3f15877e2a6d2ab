#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/program.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(FlowrunProgram, WithoutDataSaysSoAndUsesTheDemoPreset) {
  const TempFolder folder;
  Program program(flowrun_command({shipped_graph("encodec.toml"), "steps=2"}), folder.path());
  ASSERT_EQ(program.wait(), 0) << program.err();
  EXPECT_EQ(program.err(), "");
  EXPECT_THAT(program.out(),
              AllOf(HasSubstr("built-in generated audio"), HasSubstr("demo"), HasSubstr("step 2/2"),
                    HasSubstr("audio/step-00000002"), Not(HasSubstr("\r"))));
  for (const char* file :
       {"graph.toml", "metrics.jsonl", "skipped.csv", "checkpoints/latest/codec.safetensors",
        "checkpoints/best/codec_ema.safetensors", "audio/step-00000002/0-reconstruction.wav"}) {
    EXPECT_TRUE(exists(folder / "runs/encodec-demo" / file)) << file;
  }
}

TEST(FlowrunProgram, DrawsABarOnATerminal) {
  const TempFolder folder;
  const std::string command =
      fmt::format("TERM=xterm '{}' '{}' --preset tiny", flowrun_command({})[0],
                  shipped_graph("examples/autoencoder.toml").string());
  Program program({"script", "--quiet", "--return", "--command", command, "/dev/null"},
                  folder.path());
  ASSERT_EQ(program.wait(), 0) << program.out();
  EXPECT_THAT(program.out(), testing::ContainsRegex(R"(\[#+\.+\] step 10/20 .* left  main loss)"));
}

TEST(FlowrunProgram, ExitsWithTwoForBadArgumentsGraphsAndData) {
  const TempFolder folder;
  const std::string graph = shipped_graph("encodec.toml");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "graph is required"},
      {{"nowhere.toml"}, "nowhere.toml"},
      {{graph, "--threads", "0"}, "--threads"},
      {{graph, "bacth=2"}, "batch"},
      {{graph, "--preset", "tinny"}, "tiny"},
      {{graph, "--flow", "test"}, "valid"},
      {{shipped_graph("prepare.toml")}, "input"},
      {{graph, "--device", "abacus"}, "abacus"},
      {{graph, "--preset", "tiny", "data=nowhere"}, "nowhere"}};
  for (const auto& [arguments, expected] : cases) {
    Program program(flowrun_command(arguments), folder.path());
    EXPECT_EQ(program.wait(), 2) << expected;
    EXPECT_THAT(program.err(), HasSubstr(expected));
  }
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST(FlowrunProgram, ChecksEveryShippedGraphWithoutAWord) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(shipped_graph(""))) {
    if (entry.path().extension() != ".toml" || entry.path().parent_path().filename() == "lib")
      continue;
    Program program(flowrun_command({entry.path(), "--check"}));
    EXPECT_EQ(program.wait(), 0) << entry.path();
    EXPECT_EQ(program.err(), "");
  }
}

}  // namespace
}  // namespace flowrun::test
