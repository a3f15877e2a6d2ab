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

TEST(DecodeText, ReadsUtf16WithOrWithoutAMark) {
  using std::string_literals::operator""s;
  EXPECT_EQ(decode_text("\xff\xfez\0\xe9\0\xf3\x97\x3c\xd8\xb5\xdf"s), "zé音🎵");
  EXPECT_EQ(decode_text("\xfe\xff\0z\0\xe9"s), "zé");
  EXPECT_EQ(decode_text("x\0y\0"s), "xy");
  EXPECT_EQ(decode_text("\0x\0y"s), "xy");
  EXPECT_EQ(decode_text("\xff\xfe\x3c\xd8z\0z"s), "\ufffdz\ufffd");
  EXPECT_EQ(decode_text("\xef\xbb\xbfzé\r\n"), "zé\r\n");
}

}  // namespace
}  // namespace flowrun::test
