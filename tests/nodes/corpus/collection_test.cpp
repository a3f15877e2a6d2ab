#include "nodes/corpus/collection.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <zlib.h>

#include <set>

#include "nodes/io/names.h"
#include "runtime/node.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Split = CollectionRequest::Split;

class DataFolder : public testing::Test {
 protected:
  void touch(const std::vector<std::string>& names) {
    for (const std::string& name : names) folder.write(name, "x");
  }
  void touch_many(const std::string& below, int count) {
    for (int i = 0; i < count; ++i) touch({fmt::format("{}/{}.wav", below, i)});
  }
  CollectionRequest request(const std::string& path, Split split = Split::all) {
    return {.parts = {{folder / path}},
            .extensions = audio_extensions(),
            .split = split,
            .split_rule = {0.05}};
  }
  static std::vector<std::string> names(const CollectionRequest& request) {
    const Collection files(request);
    std::vector<std::string> names(files.size());
    for (std::int64_t i = 0; i < files.size(); ++i) {
      names[i] = request.unique_names ? files.unique_name(i) : files.name(i);
      EXPECT_TRUE(std::filesystem::exists(files.path(i))) << files.path(i);
    }
    return names;
  }

  TempFolder folder;
};

TEST_F(DataFolder, ListsAudioAtAnyDepthInByteOrder) {
  touch({"d/b.wav", "d/Z.FLAC", "d/a/deep/c.Mp3", "d/é.ogg", "d/._b.wav", "d/.git/x.wav",
         "d/notes.txt"});
  EXPECT_THAT(names(request("d")), ElementsAre("Z.FLAC", "a/deep/c.Mp3", "b.wav", "é.ogg"));
  EXPECT_THAT(names({.parts = {{folder / "d/"}}}), testing::Contains("notes.txt"));
  EXPECT_THAT(names(request("d/b.wav")), ElementsAre("b.wav"));
  CollectionRequest limited = request("d");
  limited.limit = 1;
  EXPECT_THAT(names(limited), ElementsAre("Z.FLAC"));
}

TEST_F(DataFolder, FollowsLinksButEntersNoFolderTwice) {
  touch({"d/real/a.wav", "far/b.wav", "beside/c.wav"});
  for (const auto& [link, target] : {std::pair("d/again", "real"),
                                     {"d/real/loop", ".."},
                                     {"d/up", ".."},
                                     {"d/out", "../far"},
                                     {"d/e.wav", "../far/b.wav"}}) {
    std::filesystem::create_symlink(target, folder / link);
  }
  EXPECT_THAT(names(request("d")), ElementsAre("e.wav", "out/b.wav", "real/a.wav"));
}

TEST_F(DataFolder, Globs) {
  touch({"d [1]/a.wav", "d [1]/a.txt", "d [1]/s/b.wav", "d [1]/s/t/c.wav", "d [1]/u/d.flac"});
  EXPECT_THAT(names(request("d [1]/*")), ElementsAre("a.wav"));
  EXPECT_THAT(names(request("d [1]/*.txt")), ElementsAre("a.txt"));
  EXPECT_THAT(names(request("d [1]/*/?.*")), ElementsAre("s/b.wav", "u/d.flac"));
  EXPECT_THAT(names(request("d [1]/**/*.wav")), ElementsAre("a.wav", "s/b.wav", "s/t/c.wav"));
}

TEST_F(DataFolder, MissingOrEmptyDataSaysWhatWasLookedFor) {
  touch({"speech/list.csv"});
  const auto fails = [&](const std::string& path, const std::string& part) {
    EXPECT_THAT([&] { names(request(path)); }, ThrowsMessage<InputError>(HasSubstr(part)));
  };
  fails("speach", "did you mean 'speech'");
  fails("speech", ".wav .flac");
  fails("speech", "list.csv");
  fails("speech/*.wav", "found no files");
  folder.write("empty.csv", "path\n");
  fails("empty.csv", "lists no files");
  EXPECT_THROW(list_files({"builtin:birds"}), InputError);
}

TEST_F(DataFolder, ManifestPathsGiveNamesInsideOneRoot) {
  touch({"set/x/a.wav", "set/y/é.wav"});
  for (const auto& [manifest, text] : std::vector<std::pair<std::string, std::string>>{
           {"set/m.txt", "y/é.wav\n./x/a.wav"},
           {"set/windows.csv", "x\\a.wav\r\ny\\é.wav\r\n"},
           {"lists/m.txt", "../set/x/a.wav\n" + (folder / "set/y/é.wav").string()},
           {"set/egs/train/data.jsonl",
            "{\"path\": \"x/a.wav\"}\n{\"path\": \"y/\\u00e9.wav\"}"}}) {
    folder.write(manifest, text);
    EXPECT_THAT(names(request(manifest)), ElementsAre("x/a.wav", "y/é.wav")) << manifest;
  }
  gzFile zipped = gzopen((folder / "set/m.jsonl.gz").c_str(), "wb");
  gzputs(zipped, R"({"path": "x/a.wav"})");
  gzclose(zipped);
  EXPECT_THAT(names(request("set/m.jsonl.gz")), ElementsAre("x/a.wav"));
}

TEST_F(DataFolder, AFileThatWasNeverThereIsBadButOneThatVanishedIsNot) {
  touch({"a.wav"});
  folder.write("m.txt", "a.wav\nb.wav\n");
  const Collection files(request("m.txt"));
  EXPECT_THROW(files.check_exists(1), BadItem);
  files.check_exists(0);
  std::filesystem::remove(folder / "a.wav");
  EXPECT_NO_THROW(files.check_exists(0));
}

TEST_F(DataFolder, FieldsComeFromColumnsThenSidecars) {
  folder.write("m.csv", "path,bpm\na.wav,90\nb.wav,\nc.wav,1\nd.wav,1\n");
  folder.write("a.json", R"({"Prompt": "calm", "bpm": 1})");
  folder.write("b.wav.json", "\xEF\xBB\xBF{\"prompt\": \"fast\", \"bpm\": 140.5}");
  folder.write("d.json", "{");
  CollectionRequest wanted = request("m.csv");
  EXPECT_TRUE(Collection(wanted).fields(3).empty());
  wanted.fields = {"bpm", "prompt"};
  const Collection files(wanted);
  EXPECT_EQ(Literal(files.fields(0)).str(), R"([90, "calm"])");
  EXPECT_EQ(Literal(files.fields(1)).str(), R"([140.5, "fast"])");
  EXPECT_THAT([&] { return files.fields(2); }, ThrowsMessage<BadItem>(HasSubstr("'prompt'")));
  EXPECT_THAT([&] { return files.fields(3); }, ThrowsMessage<BadItem>(HasSubstr("valid JSON")));
  EXPECT_NE(files.stamp(0), files.stamp(2));
}

TEST_F(DataFolder, TheSplitIsDisjointAndMovesWithTheFolder) {
  for (const auto& [count, held_out] : {std::pair(2, 1), {7, 1}, {8, 2}, {100, 5}}) {
    const std::string name = std::to_string(count);
    touch_many(name, count);
    const std::vector<std::string> valid = names(request(name, Split::valid));
    const std::vector<std::string> train = names(request(name, Split::train));
    EXPECT_EQ(valid.size(), held_out);
    std::vector<std::string> both;
    std::ranges::merge(train, valid, std::back_inserter(both));
    EXPECT_EQ(both, names(request(name)));
    std::filesystem::rename(folder / name, folder / ("moved" + name));
    EXPECT_EQ(names(request("moved" + name, Split::valid)), valid);
  }
}

TEST_F(DataFolder, TheHeldOutPartIsCappedAndASingleFileIsOnlyTrainedOn) {
  std::string list;
  for (int i = 0; i < 20'000; ++i)
    list += fmt::format("./a long name that fills several blocks {}.wav\n", i);
  folder.write("m.txt", list);
  EXPECT_EQ(Collection(request("m.txt", Split::valid)).size(), 500);
  touch({"one/a.wav"});
  EXPECT_THAT(names(request("one", Split::train)), ElementsAre("a.wav"));
  EXPECT_EQ(Collection(request("one", Split::valid)).size(), 0);
}

TEST_F(DataFolder, WeightsShareTheEpochAndEveryFileGetsItsTurn) {
  touch_many("big", 30);
  touch_many("more/big", 10);
  const Collection files({.parts = {{folder / "big"}, {folder / "more/big", 3}}});
  std::map<std::string, int> draws;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int slot = 0; slot < 40; ++slot)
      ++draws[files.name(files.shuffled(Random(1), epoch, slot))];
  }
  ASSERT_EQ(draws.size(), 40);
  for (const auto& [name, count] : draws)
    EXPECT_EQ(count, name.starts_with("big_2/") ? 9 : 1) << name;
}

TEST_F(DataFolder, UniqueNamesDifferWithoutTheirExtensions) {
  touch({"a.mp3", "a.wav", "a.json", "a_2.ogg", "b.flac", "b.txt", "take.1", "take.2"});
  EXPECT_THAT(names({.parts = {{folder.path()}}, .unique_names = true}),
              ElementsAre("a_3.json", "a_4.mp3", "a.wav", "a_2.ogg", "b.flac", "b_2.txt", "take.1",
                          "take.2"));
}

TEST_F(DataFolder, AListingIsSharedOnlyWhileItLives) {
  touch({"a.wav"});
  auto first = list_files({folder.path()});
  touch({"b.wav"});
  EXPECT_EQ(list_files({folder.path()}), first);
  first.reset();
  EXPECT_EQ(list_files({folder.path()})->files.size(), 2);
}

}  // namespace
}  // namespace flowrun::test
