#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/registry.h"

namespace flowrun {
namespace {

class NoiseGridNode : public Node {
 public:
  static NodeSpec spec() {
    const auto number = [](const char* name, const char* help, bool optional) {
      return PortSpec{
          .name = name, .help = help, .optional = optional, .gradient = Gradient::stops};
    };
    return {
        .type = "noise_grid",
        .help = "One of a falling row of noise deviations, spaced as by Karras et al.",
        .inputs = {number("levels", "How many there are; at least 2", false),
                   number("index", "Which one, from 0 for the highest", true),
                   number("nearest", "Takes the level nearest to this, in place of `index`", true)},
        .outputs = replicated({{"deviation", "A number"}, {"index", "The place of that level"}}),
        .options = {{"highest", OptionKind::number, "The first", 80, above(0)},
                    {"lowest", OptionKind::number, "The last", 0.002, above(0)},
                    {"power", OptionKind::number,
                     "The levels' roots of this degree are evenly spaced", 7, above(0)}},
        .check = [](const Options& /*options*/, const auto& wires,
                    const ReportError& report_error) {
          if (wires.size() != 2)
            report_error("", "it takes `levels`, and either `index` or `nearest`",
                         "wire exactly one of those two");
        }};
  }

  explicit NoiseGridNode(const NodeSetup& setup)
      : power_(setup.options.number("power")),
        first_root_(std::pow(setup.options.number("highest"), 1 / power_)),
        last_root_(std::pow(setup.options.number("lowest"), 1 / power_)) {}

  void run(Call& call) override {
    const std::int64_t last = call.in("levels").integer() - 1;
    if (last < 1) throw InputError("it needs at least 2 levels");
    const std::int64_t index = call.in("index").absent()
                                   ? nearest_to(call.in("nearest").number(), last)
                                   : call.in("index").integer();
    if (index < 0 || index > last)
      throw InputError(fmt::format("the index must be from 0 to {}", last));
    call.out("deviation", deviation_at(index, last));
    call.out("index", index);
  }

 private:
  [[nodiscard]] double deviation_at(std::int64_t index, std::int64_t last) const {
    return std::pow(
        std::lerp(first_root_, last_root_, static_cast<double>(index) / static_cast<double>(last)),
        power_);
  }

  [[nodiscard]] std::int64_t nearest_to(double wanted, std::int64_t last) const {
    if (!(wanted >= 0)) throw InputError("`nearest` must not be negative");
    const double share = std::clamp(
        (std::pow(wanted, 1 / power_) - first_root_) / (last_root_ - first_root_), 0.0, 1.0);
    const std::int64_t before =
        std::min(last - 1, static_cast<std::int64_t>(share * static_cast<double>(last)));
    const auto miss = [&](std::int64_t index) {
      return std::abs(deviation_at(index, last) - wanted);
    };
    return miss(before + 1) < miss(before) ? before + 1 : before;
  }

  double power_;
  double first_root_;
  double last_root_;
};

const Register<NoiseGridNode> noise_grid_type;

}  // namespace
}  // namespace flowrun
