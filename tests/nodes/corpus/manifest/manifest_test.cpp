#include "nodes/corpus/manifest/manifest.h"

#include <gmock/gmock.h>

#include "core/diagnostic.h"
#include "nodes/io/names.h"
#include "runtime/random.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// "a.wav=1 b.wav=2", with the field `label`. It must not matter how the bytes arrive.
std::string parsed_rows(std::string_view bytes, const std::string& name = "m.csv",
                        const std::string& encoding = {}) {
  const ManifestRequest request{name, {"label"}, audio_extensions(), encoding};
  const auto describe = [](const Manifest& manifest) {
    const FileTable& table = manifest.files;
    std::string text;
    for (std::int64_t row = 0; row < table.size(); ++row) {
      const Literal label = table.fields(row)[0];
      text.append(row > 0 ? " " : "").append(table.name(row));
      if (!label.is<Literal::None>()) text += "=" + label.str();
    }
    return text;
  };
  try {
    const std::string whole = describe(parse_manifest(bytes, request));
    const ByteSource bytewise = [&] {
      const std::string_view first = bytes.substr(0, 1);
      bytes.remove_prefix(first.size());
      return first;
    };
    EXPECT_EQ(describe(parse_manifest(bytewise, request)), whole);
    return whole;
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Manifest, TablesAsPeopleSaveThem) {
  for (const std::string_view text :
       {"path,label\na.wav,1\nb.wav,2\n", "\xEF\xBB\xBFPath,Label\r\na.wav,1\r\nb.wav,2",
        "label;PATH\r1;a.wav\r2;b.wav\r", "label\tfile name\n1\ta.wav\n2\tb.wav\n",
        "sep=;\npath;label;;\na.wav;1;;\n;;;\nb.wav;2;;\n",
        "My data, 2024\n\n\"path\", \"label\"\n \"a.wav\" , \"1\"\n\nb.wav, 2 \n\n",
        "# made by a script\nclip|label\na.wav|1\n# b is new\nb.wav|2\n",
        "Export,,\nid,clip,label\n7,a.wav,1\n8,b.wav,2\n",
        "path,label\na.wav,1\n\xEF\xBB\xBFpath,label\nb.wav,2\n",
        ",path,audio,label\n0,a.wav,x.wav,1\n1,b.wav,y.wav,2\n",
        R"([{"path": "a.wav", "label": 1},
            {"path": "b.wav", "label": 2}])",
        R"({"path": "a.wav", "label": 1, "info": {"path": "x"}}

           {"Label": 2, "audio_filepath": "b.wav"})"}) {
    EXPECT_EQ(parsed_rows(text), "a.wav=1 b.wav=2") << text;
  }
}

TEST(Manifest, Utf16InEitherOrder) {
  std::string little = "\xFF\xFE";
  std::string big;
  for (const char letter : std::string("path\tlabel\r\na.wav\t1\r\n")) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  EXPECT_EQ(parsed_rows(little, "m.txt"), "a.wav=1");
  EXPECT_EQ(parsed_rows("\xFE\xFF" + big), "a.wav=1");
  EXPECT_EQ(parsed_rows(big, "m.csv", "utf-16be"), "a.wav=1");
}

TEST(Manifest, OtherEncodingsMustBeNamed) {
  const std::string_view table = "path,label\na.wav,yes\nb.wav,\xE4\xE0\n";
  EXPECT_EQ(parsed_rows(table, "m.csv", "cp1251"), R"(a.wav="yes" b.wav="да")");
  EXPECT_THAT(parsed_rows(table), AllOf(HasSubstr("line 3"), HasSubstr("`encoding`")));
}

TEST(Manifest, WithoutAHeader) {
  EXPECT_EQ(parsed_rows("dog,a.wav\ncat,b.wav\n"), "a.wav b.wav");
  EXPECT_EQ(parsed_rows("a.wav\nb, c.wav\n"), "a.wav b, c.wav");
  EXPECT_EQ(parsed_rows("Title\n\na, b.wav\n\"c; d.wav\"\n#1.wav\n", "m.txt"),
            "a, b.wav c; d.wav #1.wav");
  EXPECT_EQ(parsed_rows("a.wav|Hello, world\n", "m.txt"), "a.wav");
  EXPECT_EQ(parsed_rows("first\nsecond\n", "m.txt"), "first second");
  EXPECT_EQ(parsed_rows("path\n"), "");
}

TEST(Manifest, QuotedCells) {
  EXPECT_EQ(parsed_rows("path,label\n\"a,\"\"b\"\".wav\",\"x\n\ny\"\nc.wav,\"So\" he said\n"),
            "a,\"b\".wav=" + Literal("x\n\ny").str() + R"( c.wav="\"So\" he said")");
  EXPECT_EQ(parsed_rows("path\tlabel\na.wav\t\"Open\nb.wav\tshut\"\n"),
            R"(a.wav="\"Open" b.wav="shut\"")");
}

TEST(Manifest, AColumnIsNumbersOnlyIfAllOfItIs) {
  EXPECT_EQ(parsed_rows("path,label\na.wav,1.5\nb.wav,\nc.wav,-2\n"), "a.wav=1.5 b.wav c.wav=-2");
  EXPECT_EQ(parsed_rows("path,label\na.wav,1\nb.wav,007\n"), R"(a.wav="1" b.wav="007")");
  EXPECT_EQ(parsed_rows("path;label\na.wav;1,5\n"), "a.wav=1.5");
  EXPECT_EQ(parsed_rows("path,label\na.wav,caf\xE9 \x80\n", "m.csv", "cp1252"), "a.wav=\"café €\"");
  EXPECT_EQ(parsed_rows(R"({"path": "a.wav", "label": ["x", 2]})"), R"(a.wav=["x", 2])");
}

TEST(Manifest, MissingNumbersHaveNoValue) {
  EXPECT_EQ(parsed_rows("path,label\na.wav,N/A\nb.wav,2\nc.wav,#DIV/0!\n"), "a.wav b.wav=2 c.wav");
  EXPECT_EQ(parsed_rows("path,label\na.wav,NA\nb.wav,EU\n"), R"(a.wav="NA" b.wav="EU")");
  EXPECT_EQ(parsed_rows(R"({"path": "\"NaN.wav", "label": NaN, "x": -Infinity})"), "\"NaN.wav");
}

TEST(Manifest, WhatIsAmbiguousNamesItsLine) {
  EXPECT_THAT(parsed_rows("\nnoisy.wav,clean.wav\n"),
              AllOf(HasSubstr("m.csv, line 2"), HasSubstr("'clean.wav'")));
  EXPECT_THAT(parsed_rows("file,audio\na.wav,b.wav\n"), HasSubstr("line 1: both"));
  EXPECT_THAT(parsed_rows("path,label,Label\na.wav,1,2\n"), HasSubstr("line 1: two columns"));
  EXPECT_THAT(parsed_rows("path,label\na.wav,1\nb.wav,x,y\n"),
              AllOf(HasSubstr("line 3"), HasSubstr("3 cells")));
  EXPECT_THAT(parsed_rows("path,label\n,1\n"), AllOf(HasSubstr("line 2"), HasSubstr("no file")));
  EXPECT_THAT(parsed_rows("path,label\na.wav,\"x\nb.wav,\"y\"\n"),
              AllOf(HasSubstr("line 2"), HasSubstr("never closed")));
  EXPECT_THAT(parsed_rows("path;label\na.wav;1\nb.wav;1.234,5\n"), HasSubstr("line 3: '1.234,5'"));
  EXPECT_THAT(parsed_rows("id,label\n1,2\n"), HasSubstr("no column"));
  EXPECT_THAT(parsed_rows("{\"path\": \"a.wav\"}\n{\"path\": \n"), HasSubstr("line 2"));
  EXPECT_THAT(parsed_rows("{\"name\": \"a.wav\"}"), HasSubstr("no file is named"));
}

TEST(Manifest, LimitsAreRefused) {
  EXPECT_THAT(parsed_rows(std::string(2'000'000, 'a')), HasSubstr("1 MiB"));
  EXPECT_THAT(parsed_rows(std::string("PK\3\4\0\0", 6)), HasSubstr("not text"));
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT(parsed_rows(R"({"path": "a.wav", "label": )" + deep + "}"), HasSubstr("nested"));
}

TEST(Manifest, RandomTextGivesRowsOrAnInputError) {
  const std::vector<std::string> pieces = {
      "path", "label", "a.wav", ",", ";", "\t", "\"", "\n",   "\r",       " ",
      "{",    "}",     ":",     "[", "]", "1",  "#",  "\xFF", "\"path\"", "\"label\""};
  Random random(7);
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (auto count = random.below(25); count > 0; --count)
      text += pieces[random.below(std::ssize(pieces))];
    EXPECT_NO_THROW(parsed_rows(text)) << text;
  }
}

}  // namespace
}  // namespace flowrun::test
