#include <ATen/ATen.h>

#include <cmath>
#include <map>

#include "nodes/codes/ecdc.h"
#include "nodes/layers/residual_quantizer.h"
#include "runtime/digest.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class CodeStatsNode : public Node {
 public:
  static NodeSpec spec() {
    const auto input = [](std::string name, std::string help) {
      return PortSpec{
          .name = std::move(name), .help = std::move(help), .gradient = Gradient::stops};
    };
    return {
        .type = "code_stats",
        .help = "Tells the real bit rate of whole recordings' codes, and how widely they spread.",
        .inputs = {input("codes", "It comes from the model's `encode`"),
                   input("length", "It comes from the model's `encode`")},
        .outputs = batch_means(
            {{"kbps", "The size of an .ecdc file, header included, over its duration"},
             {"bandwidth", "The kbps that these codebooks take at the model's frame rate"},
             {"usage", "The share of a codebook's entries that occur, averaged over the codebooks"},
             {"perplexity", "e to the entropy of a codebook's codes, averaged likewise"},
             {"total_usage",
              "The usage over all this flow's codes so far that have as many codebooks"},
             {"total_perplexity",
              "The perplexity over all this flow's codes so far that have as many codebooks"}}),
        .options = {codec_option()},
        .placement = Placement::step};
  }

  explicit CodeStatsNode(const NodeSetup& setup) : model_(codec_of(setup)) {}

  void start(Call& /*call*/) override { totals_.clear(); }

  void run(Call& call) override {
    const Tensor codes = checked_codes(at::cat(call.in("codes").tensors(), -1), model_);
    CodeLayout layout(model_, call.in("length").integer(), codes.size(1));
    layout.allow_frames(codes.size(2));
    layout.codec.resize(digest_length);
    const double seconds =
        static_cast<double>(layout.length) / static_cast<double>(model_.sample_rate);
    call.out("kbps", 8 * static_cast<double>(ecdc_bytes(layout)) / seconds / 1000);

    call.out("bandwidth", std::log2(model_.codebook_size) *
                              static_cast<double>(layout.codebooks * model_.sample_rate) /
                              static_cast<double>(1000 * model_.hop));

    const Tensor counts = count_codes(codes, model_.codebook_size);
    Tensor& total = totals_[layout.codebooks];
    total = total.defined() ? total + counts : counts;
    const CodeSpread own = code_spread(counts);
    const CodeSpread all = code_spread(total);
    call.out("usage", own.usage);
    call.out("perplexity", own.perplexity);
    call.out("total_usage", all.usage);
    call.out("total_perplexity", all.perplexity);
  }

 private:
  CodecFacts model_;
  std::map<std::int64_t, Tensor> totals_;
};

const Register<CodeStatsNode> code_stats_type;

}  // namespace
}  // namespace flowrun
