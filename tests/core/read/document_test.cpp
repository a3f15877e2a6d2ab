#include <fmt/format.h>
#include <sys/stat.h>

#include "core/report.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Document = GraphTest;

TEST_F(Document, NeedsAFormatItKnows) {
  EXPECT_THAT(load_request({folder.write("a.toml", logging("1"))}),
              ElementsAre(says("a.toml:1:1", "format = 1")));
  EXPECT_THAT(load_request({folder.write("a.toml", "format = 2\nnew = 1")}),
              ElementsAre(says("format 2", "update flowrun")));
}

TEST_F(Document, QuotesTheLineOfASyntaxError) {
  EXPECT_THAT(
      load("[train.a]\ntype = expr\n"),
      ElementsAre(says("graph.toml:3:8: error:", "\n    type = expr\n           ^\n  fix: ")));
}

TEST_F(Document, NamesCharactersThatCannotBeSeen) {
  EXPECT_THAT(load("[params]\nrate\u00a0= 1"), ElementsAre(says("no-break space")));
  EXPECT_THAT(load_request({folder.write("a.toml", "format = 1\r[params]\r")}),
              ElementsAre(says("line endings")));
}

TEST_F(Document, ReadsTheSameWhateverSavedIt) {
  const std::string text =
      "format = 1\r\n[flow.train]\r\n[train.b]\r\ntype = 'expr'\r\nin = 1\r\n[train.a]\r\ntype = "
      "'log'\r\nin = 'b'";
  std::string utf16 = "\xff\xfe";
  for (const char c : text) utf16 += {c, '\0'};
  for (const std::string& bytes : {text, "\xef\xbb\xbf" + text, utf16}) {
    ASSERT_THAT(load_request({folder.write("a.toml", bytes)}), IsEmpty());
    EXPECT_THAT(names_of(train().nodes), ElementsAre("b", "a"));
    EXPECT_EQ(node("a").where.line, 6);
  }
}

TEST_F(Document, RefusesWhatIsNoFile) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(load_request({folder / "pipe"}), ElementsAre(says("not a regular file")));
  EXPECT_THAT(load_request({"/dev/zero"}), ElementsAre(says("not a regular file")));
  EXPECT_THAT(load_request({folder.path()}), ElementsAre(says("it is a folder")));
  folder.write("codec.toml", "");
  EXPECT_THAT(load("extends = 'codek.toml'"),
              ElementsAre(says("graph.toml:2:11", "did you mean 'codec.toml'?")));
}

TEST_F(Document, ExtendsMergesTablesReplacesListsAndPlacesNodes) {
  ASSERT_THAT(extend(R"(
[model.codec]
ratios = [5]
[train.l_a]
type = "expr"
after = "l_t"
in = "l_t * 2"
[train.l_b]
type = "expr"
after = "l_t"
in = "l_a * 2"
[train.balanced]
in.terms = { b = "l_b", t = { remove = true } }
weights = { b = 2, t.remove = true }
[train.average]
remove = true
[train.last]
type = "log"
)"),
              IsEmpty());
  EXPECT_THAT(names({4, 5, 6}), ElementsAre("l_t", "l_a", "l_b"));
  EXPECT_EQ(train().nodes.back().name, "last");
  EXPECT_EQ(index_of(train().nodes, "average"), -1);
  EXPECT_EQ(node("balanced").options.literal("weights").str(), "{ g = 3.0, b = 2.0 }");
  EXPECT_EQ(setting("model.codec.ratios").value, "[5]");
}

TEST_F(Document, ARemovedFlowTakesItsNodesAlong) {
  ASSERT_THAT(extend("flow.valid.remove = true\ntrain.score.remove = true"), IsEmpty());
  EXPECT_THAT(names_of(graph().flows), ElementsAre("train"));
}

TEST_F(Document, BlamesAMisspeltChangeOnce) {
  EXPECT_THAT(extend("[train.lod]\nseconds = 2"),
              ElementsAre(says("graph.toml:3:8", "did you mean 'load'?")));
  EXPECT_THAT(extend("[train.averag]\nremove = true"),
              ElementsAre(says("did you mean 'average'?")));
  EXPECT_THAT(extend("[train.x]\ntype = 'expr'\nin = 1\nafter = 'lod'\n[train.log]\nin.x = 'x'"),
              ElementsAre(says("graph.toml:6:9", "did you mean 'load'?")));
  EXPECT_THAT(extend("[trian.x]\ntype = 'expr'\n[train.log]\nin.x = 'x'"),
              ElementsAre(says("graph.toml:3:2", "did you mean 'train'?")));
}

TEST_F(Document, IncludesSubgraphsOnceAndBesideTheFileThatNamesThem) {
  folder.write("lib/one.toml", "format = 1\n[subgraph.one]\noutputs = '1'");
  folder.write(
      "lib/two.toml",
      "format = 1\ninclude = 'one.toml'\n[subgraph.two]\noutputs = 'a + 1'\n[two.a]\ntype = 'one'");
  ASSERT_THAT(
      load("include = ['lib/two.toml', 'lib/one.toml']\n[train.x]\ntype = 'two'" + logging("x")),
      IsEmpty());
  EXPECT_EQ(setting("train.log.in.value").value, "2");
  folder.write("lib/whole.toml", "format = 1\n[model.m]");
  EXPECT_THAT(load("include = 'lib/whole.toml'"),
              ElementsAre(says("whole.toml:2", "only subgraphs")));
  folder.write("lib/again.toml", "format = 1\n[subgraph.one]");
  EXPECT_THAT(load("include = ['lib/one.toml', 'lib/again.toml']"),
              ElementsAre(says("already declared", "one.toml:2")));
}

TEST_F(Document, RefusesReservedAndUnsafeNames) {
  EXPECT_THAT(load("[train.step]\ntype = 'log'" + logging("1")),
              ElementsAre(says("'step' is a reserved word")));
  EXPECT_THAT(load("[flow.model]" + logging("1")), ElementsAre(says("'model' is a reserved word")));
  EXPECT_THAT(load("[model.'../up']\ntype = 'codec'" + logging("1")),
              ElementsAre(says("'../up' cannot name a model")));
}

TEST_F(Document, RefusesFilesPastTheLimits) {
  std::string key = "a";
  std::string keys;
  for (int i = 0; i < 100'000; ++i) key += ".a";
  for (int i = 0; i < 6000; ++i) keys += fmt::format("k{} = 1\n", i);
  for (const std::string& text :
       {key + " = 1", "[" + key + "]", "x = \"\"\"'\"\"\"\"\n" + key + " = 1",
        "x = " + std::string(1000, '[')}) {
    EXPECT_THAT(load(text), ElementsAre(says("nest more than 32 deep")));
  }
  EXPECT_THAT(load("# " + key + "\nparams.x = '" + key + "'" + logging("1")), IsEmpty());
  EXPECT_THAT(load(std::string(2 << 20, '\n')), ElementsAre(says("larger than")));
  EXPECT_THAT(load(keys), ElementsAre(says("more than 5000 keys")));
  EXPECT_THAT(load("extends = './graph.toml'"), ElementsAre(says("extends or includes itself")));
  for (int i = 0; i < 40; ++i)
    folder.write(fmt::format("{}.toml", i), fmt::format("format = 1\nextends = '{}.toml'", i + 1));
  EXPECT_THAT(load("extends = '0.toml'"), ElementsAre(says("more than 32 deep")));
}

}  // namespace
}  // namespace flowrun::test
