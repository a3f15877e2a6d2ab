#include "nodes/image/generated_images.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "nodes/io/builtin.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// Above zero where the pattern has its first colour. x and y count its periods.
struct ImagePattern {
  const char* name;
  double (*level)(double x, double y);
};

double wave(double periods) { return std::cos(2 * std::numbers::pi * periods); }

constexpr std::array<ImagePattern, 4> image_patterns = {{
    {"checks", [](double x, double y) { return wave(x) * wave(y); }},
    {"disc", [](double x, double y) { return 2 * (0.8 - std::hypot(x, y)); }},
    {"rings", [](double x, double y) { return wave(std::hypot(x, y)); }},
    {"stripes", [](double x, double /*y*/) { return wave(x); }},
}};

}  // namespace

std::vector<std::string> generated_image_names() {
  constexpr int of_each_pattern = 150;
  std::vector<std::string> names;
  for (const ImagePattern& pattern : image_patterns) {
    for (int i = 0; i < of_each_pattern; ++i)
      names.push_back(fmt::format("images/{}/{:03}", pattern.name, i));
  }
  return names;
}

Tensor generated_image(const std::string& name) {
  constexpr std::int64_t side = 64;
  const auto* const pattern = std::ranges::find_if(image_patterns, [&](const ImagePattern& one) {
    return name.starts_with(fmt::format("images/{}/", one.name));
  });
  if (pattern == image_patterns.end()) throw BadItem("there is no such built-in image");
  Random random = Random(0).at(name);
  const double period = random.uniform(18, 30);
  const double angle = random.uniform(-0.4, 0.4);
  const double centre_x = random.uniform(22, 42);
  const double centre_y = random.uniform(22, 42);
  std::vector<double> shares;
  for (std::int64_t row = 0; row < side; ++row) {
    for (std::int64_t column = 0; column < side; ++column) {
      const double x = (static_cast<double>(column) - centre_x) / period;
      const double y = (static_cast<double>(row) - centre_y) / period;
      const double level = pattern->level((x * std::cos(angle)) + (y * std::sin(angle)),
                                          (y * std::cos(angle)) - (x * std::sin(angle)));
      shares.push_back(std::clamp(0.5 + (2 * level), 0.0, 1.0));
    }
  }
  const Tensor light = random.uniform({3, 1, 1}, 130, 255);
  const Tensor dark = random.uniform({3, 1, 1}, 0, 120);
  return (dark + (light - dark) * at::tensor(shares).view({side, side})).to(at::kByte);
}

namespace {

const RegisterBuiltinSets registered_image_set([] {
  return BuiltinSets{{"images", {generated_image_names}}};
});

}  // namespace

}  // namespace flowrun
