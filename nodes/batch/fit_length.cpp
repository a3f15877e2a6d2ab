#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class FitLengthNode : public Node {
 public:
  static NodeSpec spec() {
    const auto hint = [](const char* name, const char* help) {
      return PortSpec{.name = name, .help = help, .optional = true, .gradient = Gradient::stops};
    };
    return {
        .type = "fit_length",
        .help = "Crops or fills an item, or each item of a batch, to one length.",
        .inputs = {{"value", "A tensor"},
                   hint("lengths", "Each item's length before its padding, in place of its own"),
                   hint("start", "Where to crop, in place of `crop`")},
        .outputs = per_item({{"value", "With `length` along `axis`"},
                             {"start", "Where each crop began; 0 for an item that was filled"}}),
        .options = {{"length", OptionKind::integer, "The new length", {}, between(1, 1 << 29)},
                    {"axis", OptionKind::integer, "The axis counts from the end, which is -1", -1,
                     between(-8, -1)},
                    {.name = "crop",
                     .kind = OptionKind::text,
                     .help = "Where a longer item is cropped",
                     .default_value = "random",
                     .choices = {"random", "start", "center"}},
                    {.name = "short",
                     .kind = OptionKind::text,
                     .help = "A shorter item is filled at its end, or at both; wrap follows it by "
                             "its own start instead if it has more than half the length",
                     .default_value = "fill",
                     .choices = {"fill", "center", "wrap"}},
                    {"fill", OptionKind::number, "The value that fills", 0.0}}};
  }

  explicit FitLengthNode(const NodeSetup& setup)
      : length_(setup.options.integer("length")),
        axis_(setup.options.integer("axis")),
        crop_(setup.options.text("crop")),
        short_(setup.options.text("short")),
        fill_(setup.options.number("fill")) {}

  void run(Call& call) override {
    const Value& value = call.in("value");
    const bool batched = !call.in_data_lane();
    const Tensor items = batched ? value.tensor() : value.tensor().unsqueeze(0);
    if (items.dim() <= -axis_) {
      throw InputError(fmt::format("an item of {} has no axis {}", value.describe(), axis_));
    }
    const Tensor draws = call.random().uniform({items.size(0)}, 0, 1);
    const Lengths padding =
        batched || !value.padded()
            ? value.lengths()
            : Lengths(value.lengths().ends().unsqueeze(0), value.lengths().axis() + 1);
    const bool fits_time = padding && padding.axis() == items.dim() + axis_;
    const bool uses_own = fits_time && call.in("lengths").absent();
    const Tensor lengths = uses_own ? at::tensor(padding.per_item(items.size(0)), at::kLong)
                                    : for_each_item(call, "lengths", items.size(0));
    const Tensor given_starts = for_each_item(call, "start", items.size(0));
    std::vector<Tensor> fitted;
    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> kept;
    for (std::int64_t index = 0; index < items.size(0); ++index) {
      Tensor item = items[index];
      if (lengths.defined()) item = item.slice(axis_, 0, lengths[index].item<std::int64_t>());
      starts.push_back(given_starts.defined()
                           ? given_starts[index].item<std::int64_t>()
                           : crop_start(item.size(axis_) - length_, draws[index].item<double>()));
      item = item.slice(axis_, starts.back(), starts.back() + length_);
      kept.push_back(item.size(axis_));
      fitted.push_back(filled(item));
    }
    Value result(batched ? at::stack(fitted) : fitted.front(),
                 {.rate = value.is_audio() ? value.audio().rate : 0});
    // What fills counts as signal, except where it only takes the place of audio's padding.
    if (uses_own && value.is_audio() && short_ == "fill")
      result = result.with_lengths(Lengths::of_items(kept, result.tensor().dim(), axis_));
    call.out("value", fits_time ? result : result.with_lengths(value.lengths()));
    call.out("start", batched ? Value(at::tensor(starts, at::kLong)) : Value(starts.front()));
  }

 private:
  /// On the host; undefined if the input is absent.
  static Tensor for_each_item(const Call& call, const char* port, std::int64_t items) {
    if (call.in(port).absent()) return {};
    const Tensor numbers = call.in(port).tensor().to(at::kCPU, at::kLong).flatten();
    if ((numbers.numel() != 1 && numbers.numel() != items) || numbers.min().item<double>() < 0) {
      throw InputError(fmt::format("'{}' must be 0 or more, for all items or for each, but is {}",
                                   port, call.in(port).describe()));
    }
    return numbers.expand({items});
  }

  [[nodiscard]] std::int64_t crop_start(std::int64_t spare, double draw) const {
    if (spare <= 0 || crop_ == "start") return 0;
    if (crop_ == "center") return spare / 2;
    return std::min(spare, static_cast<std::int64_t>(draw * static_cast<double>(spare + 1)));
  }

  [[nodiscard]] Tensor filled(const Tensor& item) const {
    const std::int64_t missing = length_ - item.size(axis_);
    if (missing == 0) return item;
    if (short_ == "wrap" && 2 * missing < length_)
      return at::cat({item, item.narrow(axis_, 0, missing)}, axis_);
    const std::int64_t before = short_ == "center" ? missing / 2 : 0;
    return at::constant_pad_nd(item.transpose(axis_, -1), {before, missing - before}, fill_)
        .transpose(axis_, -1);
  }

  std::int64_t length_;
  std::int64_t axis_;
  std::string crop_;
  std::string short_;
  double fill_;
};

const Register<FitLengthNode> fit_length_type;

}  // namespace
}  // namespace flowrun
