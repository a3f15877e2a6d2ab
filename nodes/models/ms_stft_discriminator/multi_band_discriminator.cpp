#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "nodes/layers/conv.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/critic_parts.h"
#include "nodes/models/ms_stft_discriminator/stft_discriminator.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// The first bin of each band, and one past the last.
std::vector<std::int64_t> band_bins(const Options& options, std::int64_t n_fft) {
  const std::int64_t bins = (n_fft / 2) + 1;
  std::vector<std::int64_t> edges = {0};
  for (const double share : options.numbers("splits"))
    edges.push_back(static_cast<std::int64_t>(share * static_cast<double>(bins)));
  edges.push_back(bins);
  return edges;
}

Conv2d band_convolution(const Scope& scope, Conv2dSettings conv) {
  conv.geometry.padding = {1, conv.kernel[1] / 2};
  conv.weights = {.weight_norm = true};
  return {scope, conv};
}

/// Judges one resolution, with a stack of its own for each band.
struct BandNetwork {
  BandNetwork(const Scope& scope, const Options& options, std::int64_t n_fft)
      : n_fft(n_fft),
        edges(band_bins(options, n_fft)),
        last(band_convolution(scope / "conv_post",
                              {.in = options.integer("filters"), .out = 1, .kernel = {3, 3}})) {
    const std::int64_t width = options.integer("filters");
    while (stacks.size() + 1 < edges.size()) {
      const Scope band = scope / "band_convs" / std::ssize(stacks);
      std::vector<Conv2d>& stack = stacks.emplace_back();
      for (const auto& [bins, stride] : {std::pair(9, 1), {9, 2}, {9, 2}, {9, 2}, {3, 1}}) {
        stack.push_back(
            band_convolution(band / std::ssize(stack),
                             {.in = stack.empty() ? 2 * options.integer("channels") : width,
                              .out = width,
                              .kernel = {3, bins},
                              .geometry = {.stride = {1, stride}},
                              .leaky_slope = 0.1}));
      }
    }
  }

  std::int64_t n_fft;
  std::vector<std::int64_t> edges;
  std::vector<std::vector<Conv2d>> stacks;
  Conv2d last;
};

class MultiBandDiscriminator : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    return critic_spec(
        {.type = "multi_band_discriminator",
         .help = "Judges audio by its complex spectrograms, with one network for each resolution "
                 "and band. The defaults are DAC's",
         .options = {{"filters", integer, "The width of the hidden layers", 32, between(1, 1024)},
                     {"n_ffts", integers,
                      "Each resolution's FFT length; its hop is a quarter of that",
                      Literal::List{2048, 1024, 512}, fft_length_range},
                     {"splits", numbers,
                      "Where one band ends and the next begins, as shares of the bins",
                      Literal::List{0.1, 0.25, 0.5, 0.75}, between(0, 1)},
                     {"centered", flag,
                      "Frames are centred on multiples of the hop, as in Vocos, and not each on "
                      "its own hop",
                      false},
                     normalize_option(true),
                     omit_option("logits")},
         .check = check,
         .audio_needs =
             [](const Options& options) {
               AudioNeeds needs{.channels = options.integer("channels")};
               for (const std::int64_t n_fft : options.integers("n_ffts"))
                 needs.least_samples = std::max(needs.least_samples, (n_fft / 2) + 1);
               return needs;
             }},
        "A list of all networks' layers' outputs, but for those that `omit` names");
  }

  MultiBandDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")),
        centered_(options.flag("centered")),
        normalizes_(options.flag("normalize")),
        omitted_(options.text("omit")) {
    for (const std::int64_t n_fft : options.integers("n_ffts"))
      networks_.emplace_back(Scope(*this, random) / "discriminators" / std::ssize(networks_),
                             options, n_fft);
  }

  void call(MethodCall& call) override {
    Tensor audio = audio_input(call.ports.in("audio"), channels_, /*rate=*/{});
    if (normalizes_) audio = peak_normalized(audio);
    std::vector<Tensor> logits;
    std::vector<Tensor> features;
    for (const BandNetwork& network : networks_) {
      const Tensor planes = planes_at(audio, network.n_fft);
      std::vector<Tensor> bands;
      for (const std::vector<Conv2d>& stack : network.stacks) {
        Tensor band = planes.slice(3, network.edges[bands.size()], network.edges[bands.size() + 1]);
        for (const Conv2d& layer : stack) {
          band = layer(band);
          if (omitted_ != "first" || &layer != &stack.front()) features.push_back(band);
        }
        bands.push_back(band);
      }
      logits.push_back(network.last(at::cat(bands, 3)));
      if (omitted_ != "logits") features.push_back(logits.back());
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& /*wires*/,
                    const ReportError& report_error) {
    if (options.integers("n_ffts").empty())
      report_error("n_ffts", "'n_ffts' is empty", "list at least one length, such as [1024]");
    for (const std::int64_t n_fft : options.integers("n_ffts")) {
      const std::vector<std::int64_t> edges = band_bins(options, n_fft);
      if (std::ranges::adjacent_find(edges, std::greater_equal()) == edges.end()) continue;
      report_error("splits",
                   fmt::format("splits = {} leaves a band of the FFT of {} without a bin",
                               options.literal("splits").str(), n_fft),
                   "list rising shares between 0 and 1, or take a longer FFT");
      return;
    }
  }

  [[nodiscard]] Tensor planes_at(const Tensor& audio, std::int64_t n_fft) const {
    const std::int64_t hop = n_fft / 4;
    const std::int64_t side = centered_ ? n_fft / 2 : (n_fft - hop) / 2;
    const std::int64_t rest = centered_ ? 0 : (hop - (audio.size(2) % hop)) % hop;
    return spectrum_planes(pad_ends(audio, {side, side + rest, Padding::Mode::reflect}),
                           {n_fft, hop, n_fft});
  }

  std::int64_t channels_;
  bool centered_;
  bool normalizes_;
  std::string omitted_;
  std::vector<BandNetwork> networks_;
};

const Register<MultiBandDiscriminator> multi_band_discriminator_type;

}  // namespace
}  // namespace flowrun
