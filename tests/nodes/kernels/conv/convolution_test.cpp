#include "nodes/layers/convolution.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <functional>

#include "runtime/random.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

// The layers run float64 in ATen, which makes that the judge of float32 in the kernels.
namespace flowrun::test {
namespace {

using Tensors = std::vector<Tensor>;

constexpr double conv_tolerance = 2e-5;

struct ConvCase {
  std::string description;
  Tensors operands;  ///< Input, weight, bias and perhaps an addend.
  std::function<Tensor(const Tensors&)> layer;
};

std::int64_t one_of(Random& random, const std::vector<std::int64_t>& values) {
  return values[random.below(std::ssize(values))];
}

std::int64_t some_channels(Random& random) {
  return one_of(random, {1, 2, 3, 4, 8, 12, 16, 32, 40, 64});
}

/// Contiguous, channels-last, or a part of something larger.
Tensor in_some_layout(Random& random, const Tensor& signal) {
  const std::int64_t kind = random.below(4);
  if (kind == 0) return signal;
  if (kind == 1) return at::stack({signal, signal}, -1).select(-1, 1);
  const Tensor whole = kind == 2 ? signal : at::cat({signal, signal}, -1);
  return whole.movedim(1, -1).contiguous().movedim(-1, 1).narrow(-1, 0, signal.size(-1));
}

Tensors conv_operands(Random& random, at::IntArrayRef input, at::IntArrayRef weight,
                      std::int64_t out) {
  const double scale = std::sqrt(static_cast<double>(out) / c10::multiply_integers(weight));
  return {in_some_layout(random, random.normal(input)), random.normal(weight) * scale,
          random.normal({out})};
}

void perhaps_add(Random& random, ConvCase& conv) {
  if (random.below(3) > 0) return;
  conv.operands.push_back(in_some_layout(random, random.normal(conv.layer(conv.operands).sizes())));
}

ConvFusion fusion_of(bool elu, const Tensors& operands) {
  return {.elu_before = elu, .addend = operands.size() > 3 ? operands[3] : Tensor()};
}

ConvCase line_case(Random& random, std::int64_t in, std::int64_t out, std::int64_t longest) {
  const std::int64_t kernel = one_of(random, {1, 2, 3, 7, 10});
  const Conv1dGeometry geometry{
      .stride = one_of(random, {1, 1, 2, 4, 5}),
      .dilation = one_of(random, {1, 1, 1, 2, 9}),
      .padding = {random.below(9), random.below(6),
                  random.below(2) == 0 ? Padding::Mode::zeros : Padding::Mode::reflect}};
  const std::int64_t length = ((kernel - 1) * geometry.dilation) + 1 + random.below(longest);
  const bool elu = random.below(2) == 0;
  ConvCase conv{
      fmt::format("stride {}, dilation {}, padding {} and {}", geometry.stride, geometry.dilation,
                  geometry.padding.left, geometry.padding.right),
      conv_operands(random, {1 + random.below(3), in, length}, {out, in, kernel}, out),
      [=](const Tensors& x) { return convolve_1d(x[0], x[1], x[2], geometry, fusion_of(elu, x)); }};
  perhaps_add(random, conv);
  return conv;
}

ConvCase transposed_case(Random& random, std::int64_t in, std::int64_t out, std::int64_t longest) {
  const std::int64_t stride = one_of(random, {1, 2, 4, 5, 8});
  const std::int64_t kernel = one_of(random, {3, stride, 2 * stride, 2 * stride});
  const std::int64_t left = random.below(kernel);
  const Cut cut{left, random.below(kernel - left)};
  const bool elu = random.below(2) == 0;
  ConvCase conv{fmt::format("transposed, stride {}, cut {} and {}", stride, cut.left, cut.right),
                conv_operands(random, {1 + random.below(3), in, 1 + random.below(longest)},
                              {in, out, kernel}, out),
                [=](const Tensors& x) {
                  return convolve_transposed_1d(x[0], x[1], x[2], stride, cut, fusion_of(elu, x));
                }};
  perhaps_add(random, conv);
  return conv;
}

ConvCase plane_case(Random& random, std::int64_t in, std::int64_t out, std::int64_t widest) {
  const std::int64_t rows = one_of(random, {3, 3, 3, 3, 1, 2, 5});
  const std::int64_t taps = one_of(random, {9, 9, 3, 3, 1, 4, 5});
  const Conv2dGeometry geometry{
      .stride = {one_of(random, {1, 1, 1, 1, 1, 2}), one_of(random, {1, 2, 2, 3})},
      .dilation = {one_of(random, {1, 2, 4}), one_of(random, {1, 1, 1, 2})},
      .padding = {random.below(5), random.below(5)}};
  const std::int64_t height = ((rows - 1) * geometry.dilation[0]) + 1 + random.below(12);
  const std::int64_t width = ((taps - 1) * geometry.dilation[1]) + 1 + random.below(widest);
  // Where the leaky ReLU's input is within rounding of 0, its slope would depend on the rounding.
  const auto slope = in * out * height * width < 100'000 ? std::optional(0.2) : std::nullopt;
  return {
      fmt::format("stride {}, dilation {}, padding {}", geometry.stride, geometry.dilation,
                  geometry.padding),
      conv_operands(random, {1 + random.below(2), in, height, width}, {out, in, rows, taps}, out),
      [=](const Tensors& x) { return convolve_2d(x[0], x[1], x[2], geometry, {slope}); }};
}

using MakeConvCase = ConvCase (*)(Random&, std::int64_t, std::int64_t, std::int64_t);
constexpr std::array<MakeConvCase, 3> conv_kinds = {line_case, transposed_case, plane_case};

Tensors as_variables(const Tensors& operands, at::ScalarType type) {
  Tensors variables;
  for (const Tensor& operand : operands) {
    variables.push_back(operand.to(type).detach().requires_grad_());
  }
  return variables;
}

/// The output, then the gradient of each operand.
Tensors both_passes(const ConvCase& conv, at::ScalarType type) {
  const Tensors variables = as_variables(conv.operands, type);
  const Tensor output = conv.layer(variables);
  Random random(output.numel());
  const Tensor gradient = in_some_layout(random, random.normal(output.sizes())).to(type);
  Tensors results = torch::autograd::grad({output}, variables, {gradient});
  results.insert(results.begin(), output.detach());
  return results;
}

/// The gradients of a penalty on the gradients.
Tensors second_order(const ConvCase& conv, at::ScalarType type) {
  const Tensors variables = as_variables(conv.operands, type);
  Tensor penalty = at::zeros({}, type);
  for (const Tensor& gradient :
       torch::autograd::grad({conv.layer(variables).square().sum()}, variables, {},
                             /*retain_graph=*/true, /*create_graph=*/true)) {
    penalty = penalty + gradient.square().mean();
  }
  return torch::autograd::grad({penalty}, variables);
}

void expect_like_float64(const ConvCase& conv, Tensors (*run)(const ConvCase&, at::ScalarType)) {
  SCOPED_TRACE(fmt::format("input {}, weight {}, {}", conv.operands[0].sizes().vec(),
                           conv.operands[1].sizes().vec(), conv.description));
  const Tensors actual = run(conv, at::kFloat);
  const ThreadCount one(1);
  const Tensors expected = run(conv, at::kDouble);
  for (std::size_t n = 0; n < expected.size(); ++n) {
    EXPECT_MATCHES(actual[n].to(at::kDouble), expected[n], conv_tolerance) << "result " << n;
  }
}

using Convolution = EachInstructionSet;

TEST_P(Convolution, MatchesFloat64OnRandomShapes) {
  const ThreadCount one(1);
  for (const MakeConvCase make : conv_kinds) {
    for (int seed = 0; seed < 100; ++seed) {
      Random random(seed);
      const std::int64_t in = some_channels(random);
      const std::int64_t out = some_channels(random);
      expect_like_float64(make(random, in, out, one_of(random, {3, 40})), both_passes);
    }
  }
}

TEST_P(Convolution, MatchesFloat64AcrossBlocksSlicesAndThreads) {
  constexpr std::array<std::array<std::int64_t, 3>, 6> sizes = {
      {{2, 32, 700}, {16, 1, 4000}, {32, 32, 400}, {8, 8, 1000}, {128, 272, 6}, {330, 128, 6}}};
  Random random(1);
  for (const MakeConvCase make : conv_kinds) {
    for (const auto& [in, out, length] : sizes) {
      const ThreadCount threads(static_cast<int>(1 + random.below(3)));
      expect_like_float64(make(random, in, out, length), both_passes);
    }
  }
}

TEST_P(Convolution, MatchesFloat64OnWideLayersByWinogradsMethod) {
  Random random(6);
  for (int round = 0; round < 36; ++round) {
    const ThreadCount threads(static_cast<int>(1 + random.below(3)));
    const std::int64_t in = one_of(random, {64, 64, 96, 208});
    const std::int64_t out = one_of(random, {64, 72, 128, 400});
    const std::int64_t kernel = 1 + (round % 12);
    const std::int64_t stride = one_of(random, {1, 1, 1, 2, 3});
    const Conv1dGeometry geometry{
        .stride = stride,
        .dilation = stride > 1 ? 1 : one_of(random, {1, 1, 3, 5}),
        .padding = {random.below(6), random.below(6),
                    random.below(2) == 0 ? Padding::Mode::zeros : Padding::Mode::reflect}};
    const bool transposed = round % 5 == 0;
    const std::int64_t length = (kernel * geometry.dilation) + 6 + random.below(90);
    ConvCase conv{fmt::format("round {}, stride {}, dilation {}", round, stride, geometry.dilation),
                  conv_operands(random, {1 + random.below(3), in, length},
                                {transposed ? in : out, transposed ? out : in, kernel}, out),
                  [=](const Tensors& x) {
                    ConvFusion fusion = fusion_of(round % 2 == 0, x);
                    fusion.winograd = true;
                    return transposed ? convolve_transposed_1d(x[0], x[1], x[2], stride, {}, fusion)
                                      : convolve_1d(x[0], x[1], x[2], geometry, fusion);
                  }};
    perhaps_add(random, conv);
    expect_like_float64(conv, both_passes);
  }
}

TEST_P(Convolution, MatchesFloat64OnTheWidestLayers) {
  const ThreadCount threads(2);
  Random random(7);
  // The kernel, the stride and the length. The last takes two blocks.
  constexpr std::array<std::array<std::int64_t, 3>, 5> shapes = {
      {{5, 3, 400}, {5, 1, 120}, {7, 1, 220}, {4, 2, 300}, {1, 1, 190}}};
  for (const auto& [kernel, stride, length] : shapes) {
    const Conv1dGeometry geometry{.stride = stride, .padding = {kernel / 2, 1}};
    const std::int64_t in = 384 / stride;
    expect_like_float64(
        {"wide", conv_operands(random, {kernel == 1 ? 3 : 2, in, length}, {352, in, kernel}, 352),
         [=](const Tensors& x) {
           return convolve_1d(x[0], x[1], x[2], geometry, {.winograd = true});
         }},
        both_passes);
  }
}

ConvCase tiled_case(Random& random, int round) {
  const std::int64_t in = one_of(random, {16, 100, 128});
  const std::int64_t out = one_of(random, {24, 128, 136});
  const std::int64_t rows = one_of(random, {3, 3, 3, 1, 2, 4, 5});
  const std::int64_t taps = one_of(random, {3, 3, 3, 1, 2, 4, 5});
  const std::int64_t stride = one_of(random, {1, 2, 2, 3});
  const std::int64_t dilation = stride > 1 ? 1 : one_of(random, {1, 1, 2});
  const Conv2dGeometry geometry{.stride = {stride, round % 4 == 1 ? 1 : stride},
                                .dilation = {dilation, dilation},
                                .padding = {random.below(3), random.below(3)}};
  const std::int64_t longest = round % 6 == 0 ? 40 : 9;
  const std::vector shape = {1 + random.below(2), in, (rows * dilation) + random.below(longest),
                             (taps * dilation) + random.below(longest)};
  const std::string description = fmt::format("round {}, stride {}", round, geometry.stride);
  if (round % 4 > 0) {
    return {description, conv_operands(random, shape, {out, in, rows, taps}, out),
            [=](const Tensors& x) {
              return convolve_2d(x[0], x[1], x[2], geometry, {.weight_scale = 0.7});
            }};
  }
  Tensors operands = conv_operands(random, shape, {in, out, rows, taps}, out);
  operands.pop_back();
  return {description, operands,
          [=](const Tensors& x) { return convolve_transposed_2d(x[0], x[1], stride, 0.7); }};
}

TEST_P(Convolution, MatchesFloat64OnTiles) {
  Random random(8);
  for (int round = 0; round < 40; ++round) {
    const ThreadCount threads(static_cast<int>(1 + random.below(3)));
    expect_like_float64(tiled_case(random, round), round % 5 == 3 ? second_order : both_passes);
  }
  const auto in_blocks = [](const Tensors& x) {
    return convolve_2d(x[0], x[1], x[2], {.stride = {2, 2}});
  };
  expect_like_float64(
      {"several blocks", conv_operands(random, {3, 16, 190, 201}, {64, 16, 3, 3}, 64), in_blocks},
      both_passes);
}

TEST_P(Convolution, MatchesFloat64InGroupsAndWithALimit) {
  Random random(9);
  for (int round = 0; round < 12; ++round) {
    const ThreadCount threads(1 + (round % 3));
    const std::int64_t groups = one_of(random, {2, 4, 16});
    const std::int64_t in = one_of(random, {8, 16, 1});
    const std::int64_t out = groups * one_of(random, {8, 32});
    const Conv1dGeometry geometry{
        .stride = one_of(random, {1, 2, 4}), .padding = {20, 20}, .groups = groups};
    ConvCase line{"grouped", conv_operands(random, {2, in * groups, 50}, {out, in, 41}, out),
                  [=](const Tensors& x) {
                    return convolve_1d(x[0], x[1], x[2], geometry, fusion_of(round % 2 == 0, x));
                  }};
    perhaps_add(random, line);
    const ConvCase plane{"limited", conv_operands(random, {1, 2 * in, 5, 4}, {16, in, 3, 3}, 16),
                         [](const Tensors& x) {
                           return convolve_2d(x[0], x[1], x[2], {.groups = 2}, {0.2, 0.3, 1.5});
                         }};
    for (const ConvCase& conv : {line, plane})
      expect_like_float64(conv, round < 3 ? second_order : both_passes);
  }
}

TEST_P(Convolution, CanBeDifferentiatedTwice) {
  const ThreadCount one(1);
  Random random(2);
  for (const MakeConvCase make : conv_kinds) {
    for (int round = 0; round < 6; ++round) {
      expect_like_float64(make(random, 4, 16, 20), second_order);
    }
  }
  const auto twice = [](const Tensors& x) {
    return convolve_1d(convolve_1d(x[0], x[1], x[2], {}), x[1], x[2], {});
  };
  expect_like_float64({"one weight twice", conv_operands(random, {2, 4, 9}, {4, 4, 3}, 4), twice},
                      second_order);
}

TEST_P(Convolution, RepeatsBitForBit) {
  const ThreadCount threads(2);
  Random random(3);
  for (const MakeConvCase make : conv_kinds) {
    const ConvCase conv = make(random, 32, 32, 400);
    const Tensors first = both_passes(conv, at::kFloat);
    const Tensors second = both_passes(conv, at::kFloat);
    for (std::size_t n = 0; n < first.size(); ++n) EXPECT_TRUE(first[n].equal(second[n]));
  }
}

TEST_P(Convolution, GivesEachGradientAloneOverARetainedTape) {
  Random random(4);
  for (const MakeConvCase make : conv_kinds) {
    const ConvCase conv = make(random, 8, 16, 30);
    const Tensors variables = as_variables(conv.operands, at::kFloat);
    const Tensor loss = conv.layer(variables).square().sum();
    const Tensors together = torch::autograd::grad({loss}, variables, {}, /*retain_graph=*/true);
    for (std::size_t n = 0; n < variables.size(); ++n) {
      EXPECT_MATCHES(torch::autograd::grad({loss}, {variables[n]}, {}, /*retain_graph=*/true)[0],
                     together[n], 0);
    }
  }
}

TEST_P(Convolution, LetsNothingThatIsNotFiniteVanish) {
  const ThreadCount one(1);
  Random random(5);
  for (const double poison : {NAN, INFINITY, -INFINITY}) {
    for (int round = 0; round < 18; ++round) {
      ConvCase conv = conv_kinds[round % 3](random, 16, some_channels(random), 30);
      Tensor& operand = conv.operands[round / 3 % 2];
      operand = operand.contiguous();
      const Tensor entry = operand.view(-1)[random.below(operand.numel())];
      const Tensors before = both_passes(conv, at::kDouble);
      entry.add_(1);
      const Tensors nudged = both_passes(conv, at::kDouble);
      entry.fill_(poison);
      const Tensors actual = both_passes(conv, at::kFloat);
      const Tensors expected = both_passes(conv, at::kDouble);
      // The output, and the gradient of whichever of input and weight is clean. Only entries that
      // depend on the poison count: ATen also spoils those where it meets a padded zero.
      for (const int n : {0, 2 - (round / 3 % 2)}) {
        const Tensor spoiled = before[n].ne(nudged[n]) & ~expected[n].isfinite();
        EXPECT_FALSE((actual[n].isfinite() & spoiled).any().item<bool>())
            << conv.description << ", result " << n;
      }
    }
  }
}

TEST_P(Convolution, KeepsTheEluAccurateNearZeroAndFarBelowIt) {
  const Tensor input = -at::logspace(-20, 4, 999).view({1, 1, -1});
  const Tensor output = convolve_1d(input, at::ones({1, 1, 1}), {}, {}, {.elu_before = true});
  EXPECT_MATCHES(output / at::expm1(input), at::ones_like(input), 3e-7);
}

TEST_P(Convolution, RunsInAKernelUnlessTheyAreOff) {
  const Tensor weight = at::ones({2, 2, 3, 3}).requires_grad_();
  const Tensor output = convolve_2d(at::ones({1, 2, 5, 5}), weight, {}, {});
  EXPECT_EQ(output.grad_fn()->name().find("KernelConvolution") != std::string::npos,
            GetParam() != kernels::InstructionSet::aten);
}

TEST_P(Convolution, RefusesShapesThatDoNotFit) {
  const Tensor input = at::ones({1, 2, 4});
  EXPECT_THROW(convolve_1d(input, at::ones({2, 3, 1}), {}, {}), c10::Error);
  EXPECT_THROW(convolve_1d(input, at::ones({2, 2, 5}), {}, {.stride = 3}), c10::Error);
  EXPECT_THROW(convolve_1d(input, at::ones({2, 2, 1}), at::ones({3}), {}), c10::Error);
  EXPECT_THROW(convolve_1d(input, at::ones({2, 2, 1}), {}, {.stride = 0}), c10::Error);
}

RUN_ON_EACH_INSTRUCTION_SET(Convolution);

}  // namespace
}  // namespace flowrun::test
