#include "runtime/key_changes.h"

#include <gmock/gmock.h>

#include "core/report.h"
#include "runtime/registry.h"
#include "runtime/store/local_paths.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> upgraded_lines(std::vector<Setting> stored, int format,
                                        const std::vector<KeyChange>& changes) {
  upgrade_settings(stored, format, changes);
  std::vector<std::string> lines;
  for (const Setting& setting : stored) lines.push_back(setting.key + "=" + setting.value);
  return lines;
}

TEST(KeyChanges, RetireAndRenameOnlyTheKeysOfTheirType) {
  using enum KeyChange::Kind;
  const std::vector<Setting> stored = {{"train.a.type", R"("gain")"},  {"train.a.db.low", "1"},
                                       {"train.a.dbs", "2"},           {"train.a.mode", "3"},
                                       {"train.b/c.type", R"("mix")"}, {"train.b/c.db", "4"}};
  EXPECT_THAT(upgraded_lines(stored, 2,
                             {{renamed, "gain", "db", "decibels"},
                              {retired, "gain", "mode"},
                              {renamed, "", "train.b", "train.both"}}),
              ElementsAre(R"(train.a.type="gain")", "train.a.decibels.low=1", "train.a.dbs=2",
                          R"(train.both/c.type="mix")", "train.both/c.db=4"));
}

TEST(KeyChanges, RetireOnlyTheValueThatIsNowTheRule) {
  const std::vector<Setting> stored = {{"t.a.type", R"("kl")"},
                                       {"t.a.per_bin", "false"},
                                       {"t.b.type", R"("kl")"},
                                       {"t.b.per_bin", "true"}};
  EXPECT_THAT(upgraded_lines(stored, 2, {{KeyChange::Kind::retired, "kl", "per_bin", "false"}}),
              ElementsAre(R"(t.a.type="kl")", R"(t.b.type="kl")", "t.b.per_bin=true"));
}

TEST(KeyChanges, FillInWhatTheFirstFormatLacks) {
  using enum KeyChange::Kind;
  const std::vector<Setting> stored = {{"model.m.type", R"("net")"}, {"train.mel.floor", "0.5"}};
  const std::vector<KeyChange> changes = {{kept, "net", "order", "7"},
                                          {derived, "net", "remember.floor", "train.mel.floor"}};
  EXPECT_THAT(upgraded_lines(stored, 1, changes),
              ElementsAre(R"(model.m.type="net")", "train.mel.floor=0.5", "model.m.order=7",
                          "model.m.remember.floor=0.5"));
  EXPECT_EQ(upgraded_lines(stored, 2, changes).size(), 2);
}

TEST(KeyChanges, OfThisReleaseFitItsTypes) {
  const Catalog& catalog = Registry::instance().catalog;
  ASSERT_FALSE(key_changes().empty());
  for (const KeyChange& change : key_changes()) {
    if (change.type.empty()) continue;
    if (change.key.empty()) {
      EXPECT_FALSE(catalog.nodes.contains(change.type));
      EXPECT_TRUE(catalog.nodes.contains(change.other));
      continue;
    }
    const bool is_node = catalog.nodes.contains(change.type);
    ASSERT_TRUE(is_node || catalog.models.contains(change.type) ||
                catalog.optimizers.contains(change.type))
        << change.type;
    if (!is_node || change.key == "engine") continue;  // It has only lost one of its values.
    EXPECT_EQ(index_of(catalog.nodes.at(change.type).options, change.key) >= 0,
              change.kind != KeyChange::Kind::retired && change.kind != KeyChange::Kind::renamed)
        << change.type << "." << change.key;
  }
}

TEST(LocalPaths, AreFoundInListsTablesAndExpressionsAndNowhereElse) {
  const std::string value =
      R"([{ path = "/a/it's \"x\"" }, "/b/net.py:Net", "f('/c') / 2", "a/b"])";
  EXPECT_THAT(paths_in(value), ElementsAre(R"(/a/it's "x")", "/b/net.py:Net", "/c"));
  EXPECT_EQ(without_paths(value),
            R"([{ path = "<path>" }, "<path>:Net", "f('<path>') / 2", "a/b"])");
}

}  // namespace
}  // namespace flowrun::test
