#include "core/terminal.h"

#include <gtest/gtest.h>

namespace flowrun {
namespace {

TEST(Wrapped, KeepsANameWithItsValue) {
  EXPECT_EQ(wrapped("step 5  loss 0.125  mel 32.81", 24, 2), "step 5  loss 0.125\n  mel 32.81");
  EXPECT_EQ(wrapped("one two three", 7, 0), "one two\nthree");
}

TEST(Wrapped, BreaksNoWordAndCountsColumns) {
  EXPECT_EQ(wrapped("in /a/long/path/00000020 now", 8, 1), "in\n /a/long/path/00000020\n now");
  EXPECT_EQ(wrapped("日本語 日本語", 12, 0), "日本語\n日本語");
  EXPECT_EQ(wrapped("   ", 1, 5), "   ");
}

TEST(AsTable, GoesOnInAFurtherBlock) {
  const TextRows rows = {{"run", "lr", "score"}, {"a\x1b", "0.001", "1.5"}};
  EXPECT_EQ(as_table(rows, std::nullopt), "  run    lr     score\n  a\\x1b  0.001  1.5\n");
  EXPECT_EQ(as_table(rows, 20), "  run    lr\n  a\\x1b  0.001\n\n  run    score\n  a\\x1b  1.5\n");
}

}  // namespace
}  // namespace flowrun
