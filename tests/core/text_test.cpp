#include "core/text.h"

#include <gmock/gmock.h>

#include "core/encoding.h"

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

TEST(DecodeText, GoesByTheMarkOrTheStatedEncoding) {
  using std::string_literals::operator""s;
  EXPECT_EQ(decode_text("\xff\xfez\0\xe9\0\xf3\x97\x3c\xd8\xb5\xdf"s), "zé音🎵");
  EXPECT_EQ(decode_text("\xfe\xff\0z\0\xe9"s, "cp1251"), "zé");
  EXPECT_EQ(decode_text("\xef\xbb\xbfzé\r\n"), "zé\r\n");
  EXPECT_EQ(decode_text("x\0y\0"s, "utf-16le"), "xy");
  EXPECT_EQ(decode_text("\xe4\xe0", "cp1251"), "да");
  EXPECT_EQ(decode_text("\x89\xb9", "cp932"), "音");
}

TEST(DecodeText, GuessesNothing) {
  using std::string_literals::operator""s;
  for (const std::string& bytes :
       {"caf\xe9"s, "x\0y\0"s, "\xc0\xaf"s, "\xed\xa0\x80"s, "\xff\xfe\x3c\xd8z\0"s})
    EXPECT_THROW(decode_text(bytes), NotText);
}

}  // namespace
}  // namespace flowrun::test
