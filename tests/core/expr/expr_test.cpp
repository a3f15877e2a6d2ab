#include "core/expr/expr.h"

#include <gmock/gmock.h>

#include "core/expr/fold.h"

namespace flowrun::test {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

/// The folded expression, or the error.
std::string outcome(const std::string& text) {
  try {
    return fold(parse_expr(text)).str();
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Expr, ComputesAsPythonDoes) {
  const Cases cases = {{"1 + 2 * 3", "7"},
                       {"-2 ** 2", "-4"},
                       {"2 ** 3 ** 2", "512"},
                       {"2 ** -1", "0.5"},
                       {"7 - 2 - 1", "4"},
                       {"4 / 2", "2.0"},
                       {"-7 // 2", "-4"},
                       {"-7 % 3", "2"},
                       {"7 % -3", "-2"},
                       {"1 // 0.1", "9.0"},
                       {"-1.5 % 1", "0.5"},
                       {"1_000 + 1e3", "2000.0"},
                       {".5 + 25e-2", "0.75"},
                       {"true + true", "2"},
                       {"not 1 == 2", "true"},
                       {"0 or 'x'", "'x'"},
                       {"2 and 3", "3"},
                       {"none == none", "true"},
                       {"1 == 1.0", "true"},
                       {"2 >= 2", "true"},
                       {"nan <= nan", "false"},
                       {"'a' + \"b\"", "'ab'"},
                       {"[1] + [2.5,]", "[1, 2.5]"},
                       {"round(2.5)", "2"},
                       {"floor(-0.5)", "-1"},
                       {"ceil(0.1)", "1"},
                       {"abs(-3)", "3"},
                       {"min([3, 1, 2])", "1"},
                       {"max(1, 2.5)", "2.5"},
                       {"clamp(5, 0, 1)", "1"},
                       {"lerp(2, 4, 0.5)", "3.0"},
                       {"len('né')", "2"},
                       {"contains([1, 2], 2.0)", "true"},
                       {"softplus(1000)", "1000.0"},
                       {"sigmoid(0)", "0.5"},
                       {"relu(-2.0)", "0.0"},
                       {"sign(-3)", "-1"},
                       {"cos(pi)", "-1.0"},
                       {"log2(8)", "3.0"},
                       {"isnan(max(1, nan))", "true"},
                       {"isfinite(1.0 / 0)", "false"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(outcome(text), expected) << text;
}

TEST(Expr, SkipsTheSideNotTaken) {
  EXPECT_EQ(outcome("false and 1 // 0"), "false");
  EXPECT_EQ(outcome("1 or 1 // 0"), "1");
  EXPECT_EQ(outcome("where(1 > 2, 1 // 0, x + 2 * 3)"), "x + 6");
  EXPECT_EQ(constant_truth(fold(parse_expr("x > 1 and 0 > 1"))), false);
  EXPECT_EQ(constant_truth(fold(parse_expr("x > 1 and true"))), std::nullopt);
}

TEST(Expr, PrintsWhatParsesBack) {
  for (const std::string text : {"a - (b - c)", "(a ** b) ** c", "(-a) ** -b", "not (a or b) and c",
                                 "(a < b) == c", "cat([a.x, 'it\\'s'], -1)"}) {
    EXPECT_EQ(parse_expr(text).str(), text);
  }
  EXPECT_EQ(outcome("(0 - 2) ** x"), "(-2) ** x");
}

TEST(Expr, NamesWhatIsWrong) {
  const Cases cases = {{"1 < x < 3", "cannot be chained"},
                       {"a && b", "write 'and'"},
                       {"a\u00a0* 2", "no-break space"},
                       {"a ^ 2", "'**'"},
                       {"a = 1", "'=='"},
                       {"(1", "expected ')'"},
                       {"", "expected a value"},
                       {"a b", "found 'b'"},
                       {"'a", "not closed"},
                       {"1x", "'1x' is not a number"},
                       {"a.", "after a dot"},
                       {"meen(x)", "did you mean 'mean'?"},
                       {"clamp(x)", "clamp(x, low, high)"},
                       {"1 // 0", "divides by zero"},
                       {"1 % 0", "divides by zero"},
                       {"2 ** 63", "too large"},
                       {"9223372036854775807 + 1", "too large"},
                       {"(-9223372036854775807 - 1) // -1", "too large"},
                       {"99999999999999999999", "out of range"},
                       {"floor(1e30)", "cannot be rounded"},
                       {"'a' * 2", "\"a\" is not a number"},
                       {"min([])", "empty list"}};
  for (const auto& [text, expected] : cases)
    EXPECT_THAT(outcome(text), testing::HasSubstr(expected)) << text;
}

TEST(Expr, RefusesWhatIsTooLongOrDeep) {
  std::string chain = "x";
  for (int i = 0; i < 5000; ++i) chain += "+x";
  for (const std::string& text :
       {chain, std::string(5000, '('), std::string(5000, '['), std::string(5000, '-') + "1"}) {
    EXPECT_THAT(outcome(text), testing::HasSubstr("more than 200 operations"));
  }
  EXPECT_THAT(outcome(std::string(1 << 20, '1')), testing::HasSubstr("longer than"));
  EXPECT_NO_THROW(parse_expr(chain.substr(0, 301)));
}

}  // namespace
}  // namespace flowrun::test
