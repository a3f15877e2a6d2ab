#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "nodes/audio/formats/decoder.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

class Prepare : public testing::Test {
 protected:
  Outcome run(const std::string& output, std::vector<std::string> overrides = {}) {
    overrides.push_back("input=" + (folder / "in").string());
    overrides.push_back("output=" + (folder / output).string());
    return run_graph_file(shipped_graph("prepare.toml"), {.overrides = std::move(overrides)});
  }
  Value written(const std::string& name) { return load_sound(folder / name).audio; }

  TempFolder folder;
};

TEST_F(Prepare, ConvertsEveryUsableFileAndAuditsThem) {
  write_sound(folder / "in/a.wav", test_tones(2, 8000, 8000) * 4, 8000);
  write_sound(folder / "in/a.mp3", test_tones(1, 22'050, 44'100), 44'100,
              SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III);
  write_sound(folder / "in/deep/er/quiet.bin", at::zeros({1, 2000}), 8000);
  for (const char* name : {"0.txt", "1.txt", "2.txt", "3.wav", "a.json", ".hidden"}) {
    folder.write(std::filesystem::path("in") / name, "text");
  }
  const Outcome outcome = run("out", {"rate=16000", "channels=1", "format=flac"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(written("out/a.flac").describe(), "audio [1, 16000] at 16000 Hz");
  EXPECT_EQ(written("out/a_3.flac").describe(), "audio [1, 8000] at 16000 Hz");
  EXPECT_EQ(written("out/deep/er/quiet.flac").describe(), "audio [1, 4000] at 16000 Hz");
  EXPECT_TRUE(read_file(folder / "out/a.flac").starts_with("fLaC"));
  for (const char* line :
       {"3 files, 0.000 hours (1.8 s)", "8000 Hz (2 files), 44100 Hz (1 file)",
        "1 (2 files), 2 (1 file)", "clipped   1", "silent    1", "skipped   5"}) {
    EXPECT_THAT(outcome.out, HasSubstr(line));
  }
  EXPECT_THAT(read_file(folder / "out/skipped.csv"),
              testing::AllOf(HasSubstr("3.wav"), testing::Not(HasSubstr("hidden"))));
}

TEST_F(Prepare, KeepsRateChannelsAndSamplesUnlessToldOtherwiseAndRunsAgain) {
  write_sound(folder / "in/a.flac", test_tones(2, 900, 11'025), 11'025,
              SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
  for (int time = 0; time < 2; ++time) {
    const Outcome outcome = run("out");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(written("out/a.wav").audio().rate, 11'025);
    EXPECT_TRUE(written("out/a.wav").tensor().equal(written("in/a.flac").tensor()));
  }
}

TEST_F(Prepare, KeepsEachFilesDepthUnlessToldOtherwise) {
  const std::map<std::string, int> codings = {
      {"16", SF_FORMAT_PCM_16}, {"24", SF_FORMAT_PCM_24}, {"32", SF_FORMAT_FLOAT}};
  for (const auto& [bits, coding] : codings) {
    write_sound(folder / ("in/" + bits + ".wav"), test_tones(1, 900, 8000) * 1e-3, 8000,
                SF_FORMAT_WAV | coding);
  }
  ASSERT_EQ(run("own").status, 0);
  ASSERT_EQ(run("flac", {"format=flac"}).status, 0);
  ASSERT_EQ(run("cut", {"bits=16"}).status, 0);
  const auto depth = [&](const std::string& name) {
    return open_audio(folder / name)->format().bits;
  };
  for (const auto& [bits, coding] : codings) {
    const std::string name = bits + ".wav";
    EXPECT_TRUE(written("own/" + name).tensor().equal(written("in/" + name).tensor())) << bits;
    EXPECT_EQ(depth("own/" + name), std::stoi(bits));
    EXPECT_EQ(depth("flac/" + bits + ".flac"), std::min(std::stoi(bits), 24));
    EXPECT_EQ(depth("cut/" + name), 16);
  }
}

TEST_F(Prepare, FailsIfNothingConverts) {
  folder.write("in/a.wav", "");
  const Outcome outcome = run("out");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("empty file"));
}

TEST_F(Prepare, NeverOverwritesItsInput) {
  write_sound(folder / "in/a.wav", test_tones(1, 800, 8000), 8000);
  const std::string before =
      read_file(write_sound(folder / "in/sub/a.wav", test_tones(2, 80, 8000), 8000));
  std::filesystem::create_directory_symlink("in", folder / "link");
  std::filesystem::create_directory(folder / "holds_link");
  std::filesystem::create_directory_symlink("../in/sub", folder / "holds_link/sub");
  for (const char* output : {"in", "in/sub", "link", "in/sub/..", "in/new/..", "holds_link"}) {
    const Outcome outcome = run(output, {"rate=16000"});
    EXPECT_EQ(outcome.status, 2) << output;
    EXPECT_THAT(outcome.err, HasSubstr("could overwrite the input"));
    ASSERT_EQ(read_file(folder / "in/sub/a.wav"), before);
  }
}

}  // namespace
}  // namespace flowrun::test
