#include "core/draw/heat.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/draw/palette.h"

namespace flowrun::draw {
namespace {

struct Band {
  double least_share;
  Swatch swatch;
};

// They darken steadily, so that they also read without colour vision.
constexpr std::array<Band, 5> bands = {{{0, {"#fffef2", "under 1%"}},
                                        {0.01, {"#fff3b0", "1 to 3%"}},
                                        {0.03, {"#fed976", "3 to 10%"}},
                                        {0.1, {"#feb24c", "10 to 30%"}},
                                        {0.3, {"#fc8452", "30% or more"}}}};

/// An evaluated flow's time is part of its `eval` node's, so flows must not be added up.
double costliest_flow(const std::map<std::string, double>& seconds) {
  std::map<std::string, double> by_flow;
  double most = 0;
  for (const auto& [key, spent] : seconds) {
    double& sum = by_flow[key.substr(0, key.find('.'))];
    sum += spent;
    most = std::max(most, sum);
  }
  return most;
}

std::string duration_text(double seconds) {
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", 1e3 * seconds);
  return fmt::format("{:.0f} µs", 1e6 * seconds);
}

}  // namespace

Heat::Heat(const DrawOptions& options)
    : options_(&options),
      total_(options.run_seconds > 0 ? options.run_seconds : costliest_flow(options.seconds)) {}

void Heat::paint(Box& box) const {
  const std::map<std::string, double>& times = options_->seconds;
  const auto own = times.find(box.id);
  bool ran = own != times.end();
  double seconds = ran ? own->second : 0;
  const std::string inside = box.id + "/";
  for (auto at = times.lower_bound(inside); at != times.end() && at->first.starts_with(inside);
       ++at) {
    ran = true;
    seconds += at->second;
  }
  box.fill = palette::plain;
  if (!ran) return;
  const double share = seconds / total_;
  for (const Band& band : bands) {
    if (share >= band.least_share) box.fill = band.swatch.fill;
  }
  const auto steps = static_cast<double>(std::max<std::int64_t>(options_->steps, 1));
  box.lines.push_back(
      {Line::Kind::time, fmt::format("{}, {:.1f}%", duration_text(seconds / steps), 100 * share)});
}

std::string Heat::caption() const {
  if (options_->steps <= 0)
    return fmt::format("Working time, and its share of {}.", duration_text(total_));
  return fmt::format("Working time a step, and its share of the {} that {} step{} took.",
                     duration_text(total_), options_->steps, options_->steps == 1 ? "" : "s");
}

std::vector<Swatch> Heat::legend() {
  std::vector<Swatch> swatches;
  for (const Band& band : bands) swatches.push_back(band.swatch);
  return swatches;
}

}  // namespace flowrun::draw
