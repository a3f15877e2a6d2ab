#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/span.h"
#include "nodes/image/pictures.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// A wire's value as [batch, channels, height, width].
Tensor picture_batch(const std::string& wire, const Value& value) {
  const Tensor tensor = value.tensor().detach();
  if (tensor.dim() < 2 || tensor.dim() > 4 || tensor.numel() == 0 || tensor.is_complex()) {
    throw InputError(fmt::format(
        "'{}' must be real numbers [height, width], [batch, height, width] or [batch, channels, "
        "height, width], but is {}",
        wire, value.describe()));
  }
  if (tensor.dim() == 2) return tensor.unsqueeze(0).unsqueeze(0);
  return tensor.dim() == 3 ? tensor.unsqueeze(1) : tensor;
}

class ImageNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "image",
        .help = "Shows a few items of each wire as pictures, in TensorBoard and the report.",
        .any_inputs = PortSpec{.help = "[height, width], [batch, height, width] or [batch, "
                                       "channels, height, width]. Three channels are red, green "
                                       "and blue; others are stacked.",
                               .optional = true,
                               .gradient = Gradient::stops},
        .options = {{"items", OptionKind::integer, "How many items of the batch to show.", 4,
                     between(1, 64)},
                    {.name = "range",
                     .kind = OptionKind::numbers,
                     .help = "The darkest and the brightest value; each picture's own extremes "
                             "when left out.",
                     .optional = true},
                    {.name = "colors",
                     .kind = OptionKind::text,
                     .help = "Pictures without colours of their own get these",
                     .default_value = "heat",
                     .choices = {"heat", "gray"}},
                    {.name = "origin",
                     .kind = OptionKind::text,
                     .help = "Where row 0 goes; bottom suits spectrograms.",
                     .default_value = "top",
                     .choices = {"top", "bottom"}}},
        .placement = Placement::step,
        .effects = {Effect::writes, Effect::observes},
        .check = check};
  }

  explicit ImageNode(const NodeSetup& setup)
      : reporter_(&setup.reporter),
        prefix_(setup.flow.name + "/" + setup.node.name),
        items_(setup.options.integer("items")),
        palette_(setup.options.text("colors") == "gray" ? Palette::gray : Palette::heat),
        upside_down_(setup.options.text("origin") == "bottom") {
    if (setup.options.has("range")) range_ = setup.options.numbers("range");
  }

  void run(Call& call) override {
    for (const NamedValue& input : call.inputs()) {
      if (input.value.absent()) continue;
      const Tensor batch = picture_batch(input.name, input.value).slice(0, 0, items_);
      if (!reporter_->shows()) continue;
      call.write([this, step = reporter_->run_step(), wire = input.name, batch] {
        for (std::int64_t item = 0; item < batch.size(0); ++item) {
          reporter_->show(step, fmt::format("{}/{}/{}", prefix_, wire, item),
                          [&] { return draw(batch[item]); });
        }
      });
    }
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    if (wires.empty()) report_error("", "it has nothing to show", R"(add in.<name> = "<node>")");
    check_span(options, "range", SpanEnds::differ, report_error);
  }

  [[nodiscard]] Picture draw(const Tensor& item) const {
    Tensor values = item.to(at::kCPU, at::kFloat);
    if (upside_down_) values = values.flip(1);
    if (values.size(0) != 3) values = values.reshape({1, -1, values.size(2)});
    std::vector<double> range = range_;
    if (range.empty()) {
      const Tensor finite = values.masked_select(values.isfinite());
      range = finite.numel() == 0
                  ? std::vector<double>{0, 1}
                  : std::vector{finite.min().item<double>(), finite.max().item<double>()};
    }
    return draw_picture((values - range[0]) / (range[1] - range[0]), palette_);
  }

  Reporter* reporter_;
  std::string prefix_;
  std::int64_t items_;
  Palette palette_;
  bool upside_down_;
  std::vector<double> range_;
};

const Register<ImageNode> image_type;

}  // namespace
}  // namespace flowrun
