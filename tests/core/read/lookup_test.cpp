#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

class Lookup : public GraphTest {
 protected:
  Lookup() {
    folder.write("recipes/lib/part.toml", "format = 1\n[subgraph.shipped]");
    folder.write("recipes/base.toml", "format = 1\n[params]\nfrom = 'recipe'\n" + logging("1"));
    folder.write("recipes/examples/small.toml", "format = 1\nextends = 'base'");
  }

  Texts open(const std::filesystem::path& file) {
    return load_request({.file = file,
                         .recipes = folder / "recipes",
                         .load_plugin = [&](const std::filesystem::path& plugin) {
                           if (!exists(plugin)) throw InputError("no such plugin");
                           plugins.push_back(relative(plugin, folder.path()));
                         }});
  }

  Texts plugins;
};

TEST_F(Lookup, FindsRecipesAndExamplesByName) {
  EXPECT_THAT(open("small"), IsEmpty());
  EXPECT_EQ(graph().name, "small");
  EXPECT_EQ(param("from"), "\"recipe\"");
  EXPECT_THAT(open("smal"), ElementsAre(HasSubstr("did you mean 'small'?")));
}

TEST_F(Lookup, NeverTakesARecipeForAFileThatIsMissing) {
  EXPECT_THAT(open("base.toml"), ElementsAre(HasSubstr("cannot read the graph file")));
}

TEST_F(Lookup, PrefersTheUsersOwnFile) {
  folder.write("own/base.toml", "format = 1\n[params]\nfrom = 'own'\n" + logging("1"));
  EXPECT_THAT(open(folder.write("own/child.toml",
                                "format = 1\nextends = 'base'\ninclude = ['lib/part.toml']")),
              IsEmpty());
  EXPECT_EQ(param("from"), "\"own\"");
}

TEST_F(Lookup, LoadsThePluginsOfParentsTooEachFromItsOwnFolder) {
  folder.write("a/one.so", "");
  folder.write("b/two.so", "");
  folder.write("a/parent.toml", "format = 1\nextends = 'base'\nplugins = ['one.so']");
  const std::string child = "format = 1\nextends = '../a/parent.toml'\nplugins = ";
  EXPECT_THAT(open(folder.write("b/child.toml", child + "'two.so'")), IsEmpty());
  EXPECT_THAT(plugins, ElementsAre("a/one.so", "b/two.so"));
  EXPECT_THAT(graph().resolved_toml, HasSubstr(canonical(folder / "a/one.so").string()));
  EXPECT_THAT(open(folder.write("b/child.toml", child + "['lost.so']")),
              ElementsAre(says("child.toml:3:12", "no such plugin")));
}

}  // namespace
}  // namespace flowrun::test
