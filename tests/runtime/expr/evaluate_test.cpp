#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/expr/functions.h"
#include "runtime/expr/tensor_functions.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

/// The values of expressions in which `x` is the tensor [[2], [3]] and `gone` is absent.
std::vector<Value> values_of(const std::vector<std::string>& expressions) {
  std::string graph = small_graph + R"(
[train.x]
type = "expr"
in   = "data.x"
[train.gone]
type = "expr"
in   = 1
when = "step < 0"
[train.probe]
type = "probe"
)";
  for (std::size_t i = 0; i < expressions.size(); ++i) {
    graph += fmt::format("in.e{} = \"{}\"\n", i, expressions[i]);
  }
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, graph, {.overrides = {"steps=2"}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::vector<Value> values;
  for (std::size_t i = 0; i < expressions.size(); ++i) {
    values.push_back(outcome.probed.at(fmt::format("e{}", i)).back());
  }
  return values;
}

void expect_numbers(const std::vector<std::pair<std::string, double>>& cases) {
  std::vector<std::string> expressions;
  for (const auto& [expression, expected] : cases) expressions.push_back(expression);
  const std::vector<Value> values = values_of(expressions);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_NEAR(values[i].number(), cases[i].second, 1e-5) << cases[i].first;
  }
}

TEST(Evaluate, EveryFunctionOfTheLanguageHasAMeaning) {
  for (const FunctionSpec& function : all_functions()) {
    EXPECT_TRUE(function.on_host != nullptr || has_tensor_function(function.name)) << function.name;
  }
}

TEST(Evaluate, DoesTensorArithmetic) {
  expect_numbers({{"sum(1 - x / 2)", -0.5},
                  {"sum(x // 2 + x % 2)", 3},
                  {"sum(2 ** x - x ** 2)", -1},
                  {"mean(x > 2)", 0.5},
                  {"sum(where(x > 2 and x < 9, x, -1))", 2},
                  {"sum(clamp(x, 2.5, 9))", 5.5},
                  {"max(x) + sum(min(x, 2))", 7},
                  {"sum(lerp(0, x, 0.1))", 0.5},
                  {"rms(x)", std::sqrt(6.5)},
                  {"sum(softplus(-x))", std::log1p(std::exp(-2)) + std::log1p(std::exp(-3))},
                  {"at(flip(x, 0), 0)", 3},
                  {"chunk(x, 2, 1)", 3},
                  {"size(cat([x, x, x], 1), -1) + len(x)", 5},
                  {"sum(slice(reshape(x, [1, 2]), 1, 0, 1) + ones([1, 1]))", 3}});
}

TEST(Evaluate, ReadsTheClocks) {
  expect_numbers({{"step", 1}, {"steps", 2}, {"epoch", 0}, {"epoch_steps", 4}, {"updates.o", 2}});
}

TEST(Evaluate, AbsenceSpreadsUnlessItIsNeverLookedAt) {
  const std::vector<Value> values =
      values_of({"gone + 1", "mean(x * gone)", "gone or 5", "where(step > 0, 7, gone)"});
  EXPECT_TRUE(values[0].absent());
  EXPECT_TRUE(values[1].absent());
  EXPECT_EQ(values[2].integer(), 5);
  EXPECT_EQ(values[3].integer(), 7);
}

TEST(Evaluate, DrawsDifferByWireAndStepButNotByKey) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(
      folder,
      small_graph + probe(R"x(a = "random()", b = "random()", window = "random(step // 3)")x"));
  const std::vector<double> a = outcome.numbers("a");
  const std::vector<double> window = outcome.numbers("window");
  ASSERT_EQ(a.size(), 6) << outcome.err;
  EXPECT_NE(a[0], a[1]);
  EXPECT_NE(a[0], outcome.numbers("b")[0]);
  EXPECT_EQ(window[0], window[2]);
  EXPECT_NE(window[2], window[3]);
}

TEST(Evaluate, ArithmeticOnAudioGivesAudio) {
  FunctionContext context{Random(0), Random(0), at::kCPU};
  const Value audio(at::ones({2, 1, 8}), {.rate = 100, .lengths = {8, 5}});
  const Value louder = call_tensor_function("*", {2.0, audio}, context);
  EXPECT_EQ(louder.audio().rate, 100);
  EXPECT_THAT(louder.audio().lengths, testing::ElementsAre(8, 5));
  EXPECT_EQ(louder.tensor().scalar_type(), at::kFloat);
  EXPECT_FALSE(call_tensor_function("mean", {audio}, context).is_audio());
}

}  // namespace
}  // namespace flowrun::test
