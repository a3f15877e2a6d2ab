#include <ATen/ATen.h>

#include <cmath>

#include "core/span.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class SpanMaskNode : public Node {
 public:
  static NodeSpec spec() {
    const auto place = [](const char* name, const char* help) {
      return PortSpec{.name = name, .help = help, .optional = true, .gradient = Gradient::stops};
    };
    return {
        .type = "span_mask",
        .help = "Hides one span of frames, the same in every item of the batch.",
        .inputs =
            {{.name = "like", .help = "[batch, channels, frames]", .gradient = Gradient::stops},
             place("start", "Where the span starts, instead of a draw"),
             place("length", "Gives the span's length, instead of a draw"),
             place("total",
                   "The whole length, if those count something else than frames, such as samples")},
        .outputs = per_item({{"known", "[batch, 1, frames]: 0 in the span and 1 elsewhere"}}),
        .options = {{.name = "span",
                     .kind = OptionKind::text,
                     .help = "Everything, a span anywhere, or one that reaches the end",
                     .default_value = "inside",
                     .choices = {"all", "inside", "end"}},
                    {"share", OptionKind::numbers,
                     "The least and the most of the frames that a drawn span hides",
                     Literal::List{0.2, 0.8}, between(0, 1)}},
        .placement = Placement::step,
        .check = [](const Options& options, const auto& /*wires*/,
                    const ReportError& report_error) {
          check_span(options, "share", SpanEnds::may_be_equal, report_error);
        }};
  }

  explicit SpanMaskNode(const NodeSetup& setup)
      : span_(setup.options.text("span")), share_(setup.options.numbers("share")) {}

  void run(Call& call) override {
    const Tensor like = call.in("like").tensor();
    const std::int64_t frames = like.size(-1);
    const auto given_or = [&](const char* port, std::int64_t otherwise) {
      return call.in(port).absent() ? otherwise : call.in(port).integer();
    };
    const std::int64_t total = given_or("total", frames);
    const std::int64_t length =
        given_or("length", span_ == "all" ? total : drawn_length(total, call.random()));
    const std::int64_t spare = std::max<std::int64_t>(0, total - length);
    const std::int64_t start =
        given_or("start", span_ == "end" ? spare : call.random().below(spare + 1));
    const Tensor places =
        (at::arange(frames, like.options().dtype(at::kLong)) * total).floor_divide(frames);
    const Tensor known = ((places < start) | (places >= start + length)).to(at::kFloat);
    call.out("known", known.expand({like.size(0), 1, frames}));
  }

 private:
  [[nodiscard]] std::int64_t drawn_length(std::int64_t total, Random& random) const {
    // A fifth of 15 must not round down to 2.
    const auto part = [&](double share) {
      return static_cast<std::int64_t>(std::floor((share * static_cast<double>(total)) + 1e-9));
    };
    return part(share_[0]) + random.below(part(share_[1]) - part(share_[0]) + 1);
  }

  std::string span_;
  std::vector<double> share_;
};

const Register<SpanMaskNode> span_mask_type;

}  // namespace
}  // namespace flowrun
