#include "core/text.h"

#include <gmock/gmock.h>

namespace flowrun::test {
namespace {

TEST(Printable, KeepsTextAndEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("音声 речь"), "音声 речь");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("caf\xe9"), "caf\\xe9");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
}

TEST(Closest, SuggestsOnlyNearMisses) {
  const std::vector<std::string> names{"resample", "batch", "load_audio"};
  EXPECT_EQ(closest("bacth", names), "batch");
  EXPECT_EQ(closest("LoadAudio", names), "load_audio");
  EXPECT_EQ(closest("forward", names), "");
}

}  // namespace
}  // namespace flowrun::test
