#include "nodes/corpus/name_pattern.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "runtime/files.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string fields_of_name(const std::string& pattern, std::string_view name) {
  const auto fields = NamePattern(pattern).match(name);
  return fields ? fmt::format("{}", fmt::join(*fields, "|")) : "no match";
}

TEST(NamePattern, TakesFieldsFromTheEndOfAName) {
  EXPECT_EQ(fields_of_name("{digit}_{speaker}_{index}.wav", "a/b/7_theo_32.wav"), "7|theo|32");
  EXPECT_EQ(fields_of_name("{a}_{b}", "x_y_z.FLAC"), "x|y_z");
  EXPECT_EQ(fields_of_name("{a}.{b}", "x.flac"), "x|flac");
  EXPECT_EQ(fields_of_name("{split}/{label}/*", "set/train/cat/1.wav"), "train|cat");
  EXPECT_EQ(fields_of_name("p{speaker}_*-x", "p225_-x-x.wav"), "225");
  EXPECT_EQ(fields_of_name("{a}_{b}", "__x"), "_|x");
  for (const char* name : {"7_theo.wav", "7_theo_.wav", "7_theo_1.mp3", "7_theo/x_1.wav", ""}) {
    EXPECT_EQ(fields_of_name("{digit}_{speaker}_{index}.wav", name), "no match") << name;
  }
  EXPECT_EQ(fields_of_name("{label}/*", "1.wav"), "no match");
}

TEST(NamePattern, MistakesInItOrInTheRulesAreFoundByTheCheck) {
  const auto about = [](const std::string& option, const Literal& value) {
    return reported_errors("files", {{"path", "x"}, {option, value}});
  };
  EXPECT_THAT(about("pattern", "{a"), HasSubstr("{ without a }"));
  EXPECT_THAT(about("pattern", "a}"), HasSubstr("} without a {"));
  EXPECT_THAT(about("pattern", "{a}{b}"), HasSubstr("nothing between them"));
  EXPECT_THAT(about("pattern", "{a}_{a}"), HasSubstr("'a' twice"));
  EXPECT_THAT(about("pattern", "{1st}"), HasSubstr("field named '1st'"));
  EXPECT_THAT(about("pattern", "*.wav"), HasSubstr("has no field"));
  EXPECT_THAT(about("pattern", "{name}.wav"), HasSubstr("clashes with the output"));
  EXPECT_THAT(about("keep", "index"), HasSubstr("table of fields"));
  EXPECT_THAT(about("drop", Literal::Table{{"index", Literal::List{}}}), HasSubstr("no values"));
  EXPECT_THAT(about("drop", Literal::Table{{"name", "a.wav"}}), HasSubstr("is no field"));
}

class NamedFiles : public testing::Test {
 protected:
  NamedFiles() {
    for (const char* name : {"1_ann_00", "1_bo_01", "2_007_02", "2_ann_10"}) {
      folder.write(fmt::format("data/{}.wav", name), "x");
    }
  }

  Outcome run(std::vector<std::string> overrides) {
    overrides.insert(overrides.begin(), "f.files.path=" + (folder / "data").string());
    return run_graph_text(folder, R"toml(
      [flow.f]
      [f]
      files = { type = "files", pattern = "{digit}_{speaker}_{index}", shuffle = false }
      data = { type = "batch", in = { index = "files.index", speaker = "files.speaker" }, size = 1 }
      probe = { type = "probe", in = { index = "data.index", speaker = "at(data.speaker, 0)" } }
      )toml",
                          {.overrides = std::move(overrides)});
  }

  std::vector<double> indices(std::vector<std::string> overrides) {
    const Outcome outcome = run(std::move(overrides));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.numbers("index");
  }

  std::string refusal(std::vector<std::string> overrides) {
    const Outcome outcome = run(std::move(overrides));
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  }

  TempFolder folder;
};

TEST_F(NamedFiles, AFieldIsAnIntegerOnlyIfItIsOneInEveryFile) {
  const Outcome outcome = run({"f.files.keep={index=2}"});
  EXPECT_THAT(outcome.numbers("index"), ElementsAre(2));
  EXPECT_EQ(outcome.probed.at("speaker").front().text(), "007");
}

TEST_F(NamedFiles, KeepAndDropChooseBeforeTheSplitAndTheLimit) {
  EXPECT_THAT(indices({}), ElementsAre(0, 1, 2, 10));
  EXPECT_THAT(indices({"f.files.keep={index=[0, 10]}"}), ElementsAre(0, 10));
  EXPECT_THAT(indices({"f.files.drop={index=[0, 10]}"}), ElementsAre(1, 2));
  EXPECT_THAT(indices({"f.files.keep={digit=2, speaker='ann'}"}), ElementsAre(10));
  EXPECT_THAT(indices({"f.files.drop={digit=2, speaker='ann'}"}), ElementsAre(1));
  EXPECT_THAT(indices({"f.files.keep={digit=2}", "f.files.limit=1"}), ElementsAre(2));
  for (const int digit : {1, 2}) {
    const std::string keep = fmt::format("f.files.keep.digit={}", digit);
    const auto train = indices({keep, "f.files.split=train"});
    const auto valid = indices({keep, "f.files.split=valid"});
    ASSERT_EQ(train.size(), 1);
    ASSERT_EQ(valid.size(), 1);
    EXPECT_THAT(indices({keep}), testing::UnorderedElementsAre(train[0], valid[0]));
  }
}

TEST_F(NamedFiles, RulesAlsoReadColumnsAndSidecars) {
  const auto manifest =
      folder.write("data/m.csv", "path,set\n1_ann_00.wav,a\n1_bo_01.wav,b\n2_ann_10.wav,\n");
  EXPECT_THAT(indices({"f.files.path=" + manifest.string(), "f.files.keep.set=b"}), ElementsAre(1));
  folder.write("data/2_007_02.json", R"({"clean": true})");
  folder.write("data/2_ann_10.json", R"({"clean": false})");
  EXPECT_THAT(indices({"f.files.keep.clean=true", "f.files.max_bad_share=1"}), ElementsAre(2));
}

TEST_F(NamedFiles, ANameThatDoesNotFitIsABadFile) {
  folder.write("data/stray.wav", "x");
  EXPECT_THAT(indices({"f.files.drop.index=0"}), ElementsAre(1, 2, 10));
  EXPECT_THAT(read_file(folder / "run/skipped.csv"),
              testing::ContainsRegex("stray.wav.*does not fit the pattern"));
}

TEST_F(NamedFiles, WhatMatchesNoFileIsSaid) {
  EXPECT_THAT(
      refusal({"f.files.pattern={speaker}-{index}"}),
      HasSubstr("no file's name fits the pattern '{speaker}-{index}'; one is '2_ann_10.wav'"));
  EXPECT_THAT(refusal({"f.files.keep.digt=1"}), HasSubstr("gives its field 'digt'"));
  EXPECT_THAT(refusal({"f.files.keep.digit=3"}), HasSubstr("leave no file"));
  EXPECT_THAT(run({"f.files.drop.speaker=['bo', 'anne']"}).err,
              HasSubstr("`drop` lists the speaker 'anne', which no file has"));
}

}  // namespace
}  // namespace flowrun::test
