#include <ATen/ATen.h>

#include <cmath>
#include <map>

#include "nodes/codes/ecdc.h"
#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/option_specs.h"
#include "runtime/digest.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class CodeStatsNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "code_stats",
        .help =
            "Tells the real bit rate of whole recordings' codes, and how widely they spread. For a "
            "file in pieces, it yields at the last.",
        .inputs = {plain_input("codes", "It comes from the model's `encode`", /*optional=*/true),
                   plain_input("length", "The samples in the whole recording")},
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
    if (call.piece().first()) counts_ = Tensor();
    if (!call.in("codes").absent()) {
      const Tensor own = count_codes(checked_codes(at::cat(call.in("codes").tensors(), -1), model_),
                                     model_.codebook_size);
      counts_ = counts_.defined() ? counts_ + own : own;
    }
    if (!call.piece().last() || !counts_.defined()) return;
    const Tensor counts = std::exchange(counts_, {});
    CodeLayout layout(model_, call.in("length").integer(), counts.size(0));
    layout.allow_frames(counts[0].sum().item().toLong() /
                        std::max<std::int64_t>(1, std::ssize(call.sources())));
    layout.codec.resize(digest_length);
    const double seconds =
        static_cast<double>(layout.length) / static_cast<double>(model_.sample_rate);
    call.out("kbps", 8 * static_cast<double>(ecdc_bytes(layout)) / seconds / 1000);

    call.out("bandwidth", std::log2(model_.codebook_size) *
                              static_cast<double>(layout.codebooks * model_.sample_rate) /
                              static_cast<double>(1000 * model_.hop));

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
  Tensor counts_;  ///< Of the file so far.
  std::map<std::int64_t, Tensor> totals_;
};

const Register<CodeStatsNode> code_stats_type;

}  // namespace
}  // namespace flowrun
