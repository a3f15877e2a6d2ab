#include <gmock/gmock.h>

#include "runtime/files.h"
#include "tests/support/program.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class GraphdotProgram : public testing::Test {
 protected:
  /// Returns the exit status.
  int graphdot(std::vector<std::string> arguments, const std::vector<std::string>& before = {}) {
    arguments.insert(arguments.begin(), FLOWRUN_BIN_DIR "/graphdot");
    arguments.insert(arguments.begin(), before.begin(), before.end());
    Program program(arguments, folder.path());
    const int status = program.wait();
    out = program.out();
    err = program.err();
    return status;
  }

  std::string encodec = shipped_graph("encodec.toml");
  TempFolder folder;
  std::string out;
  std::string err;
};

TEST_F(GraphdotProgram, WritesPicturesByTheFileName) {
  ASSERT_EQ(graphdot({encodec, "-o", "a.PNG"}), 0) << err;
  EXPECT_THAT(read_file(folder / "a.PNG"), StartsWith("\x89PNG"));
  ASSERT_EQ(graphdot({"--unfold", "judge", encodec, "--flow", "train", "-o", "a.svg"}), 0) << err;
  EXPECT_THAT(read_file(folder / "a.svg"),
              AllOf(HasSubstr("<svg"), HasSubstr("judge/on_real"), Not(HasSubstr("si_snr"))));
  EXPECT_EQ(out + err, "");
}

TEST_F(GraphdotProgram, NeedsGraphvizOnlyForPictures) {
  const std::vector<std::string> without = {"env", "PATH=" + folder.path().string()};
  EXPECT_EQ(graphdot({encodec}, without), 0);
  EXPECT_THAT(out, StartsWith("digraph"));
  EXPECT_EQ(graphdot({encodec, "--format", "mermaid"}, without), 0);
  const std::string printed = out;
  EXPECT_THAT(printed, StartsWith("flowchart"));
  EXPECT_EQ(graphdot({encodec, "-o", "a.mmd"}, without), 0);
  EXPECT_EQ(read_file(folder / "a.mmd"), printed);
  EXPECT_EQ(graphdot({encodec, "-o", "a.svg"}, without), 1);
  EXPECT_THAT(err, HasSubstr("apt install graphviz"));
  EXPECT_FALSE(exists(folder / "a.svg"));
}

TEST_F(GraphdotProgram, ReplacesOnlyItsOwnDrawing) {
  folder.write("a.dot", "by hand");
  EXPECT_EQ(graphdot({encodec, "-o", "a.dot"}), 2);
  EXPECT_EQ(read_file(folder / "a.dot"), "by hand");
  EXPECT_EQ(graphdot({encodec, "-o", "a.dot", "--overwrite"}), 0) << err;
  EXPECT_EQ(graphdot({encodec, "-o", "a.dot", "--flow", "train"}), 0) << err;
  EXPECT_THAT(read_file(folder / "a.dot"), StartsWith("digraph"));
}

TEST_F(GraphdotProgram, DrawsAGraphWithErrorsAndExitsWithTwo) {
  EXPECT_EQ(graphdot({encodec, "train.mel.type=mell_loss", "-o", "a.svg"}), 2);
  EXPECT_THAT(err, HasSubstr("mel_loss"));
  EXPECT_THAT(read_file(folder / "a.svg"), AllOf(HasSubstr("mell_loss"), HasSubstr("#c00000")));
}

TEST_F(GraphdotProgram, ShowsADataLaneWithinASubgraphAndLeavesNoOrphan) {
  ASSERT_EQ(graphdot({"jen1", "--flow", "train"}), 0) << err;
  EXPECT_THAT(out, AllOf(HasSubstr("data lane"), HasSubstr("audio_chunks"),
                         testing::Not(HasSubstr("thirds")),
                         testing::ContainsRegex("train.update\" -> \"train.listen[^\n]*then")));
}

TEST_F(GraphdotProgram, ColoursARunByItsTimes) {
  const Outcome run = run_graph_file(
      shipped_graph("examples/autoencoder.toml"),
      {.overrides = {"steps=2"}, .preset = "tiny", .settings = {.out = folder / "first"}});
  ASSERT_EQ(run.status, 0) << run.err;
  ASSERT_EQ(graphdot({"--run", "first/"}), 0) << err;
  EXPECT_THAT(out, AllOf(HasSubstr("<b>first"), HasSubstr("2 steps took"),
                         testing::ContainsRegex("forward: codec[^\n]*s, [0-9.]+%")));
  EXPECT_THAT(out, HasSubstr("audio [2, 1, 6000]"));

  folder.write("first/timings.json", R"({"steps": "two"})");
  EXPECT_EQ(graphdot({"--run", "first"}), 2);
  EXPECT_THAT(err, HasSubstr("timings.json' is damaged"));
  std::filesystem::remove(folder / "first/timings.json");
  EXPECT_EQ(graphdot({"--run", "first"}), 2);
  EXPECT_THAT(err, HasSubstr("graphdot first/graph.toml"));
}

TEST_F(GraphdotProgram, RefusesBadArgumentsAndDrawsNothing) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "graph is required"},
      {{"nowhere.toml"}, "nowhere.toml"},
      {{"--run", "."}, "no run folder"},
      {{encodec, "--flow", "test"}, "valid"},
      {{encodec, "--unfold", "jugde"}, "'judge'"},
      {{encodec, "-o", "a.pdf"}, ".svg"}};
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(graphdot(arguments), 2) << message;
    EXPECT_THAT(err, HasSubstr(message));
    EXPECT_EQ(out, "");
  }
}

}  // namespace
}  // namespace flowrun::test
