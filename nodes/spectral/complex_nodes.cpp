#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/spectral/stft_options.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class ComplexStftNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "complex_stft",
            .help =
                "The complex spectrum of one item or of a batch, which `inverse_stft` turns back "
                "into audio",
            .inputs = {audio_port({"audio", "[..., samples]"})},
            .outputs = per_item({{"spectrum", "[..., n_fft / 2 + 1, frames], complex"},
                                 {"real", "Its real part"},
                                 {"imag", "Its imaginary part"}}),
            .options = stft_options(),
            .check = check_stft_options};
  }

  explicit ComplexStftNode(const NodeSetup& setup)
      : stft_(read_stft_settings(setup.options)), lane_(setup.node.lane) {}

  void run(Call& call) override {
    const Value frames = spectrum_of_input(call.in("audio"), stft_, lane_);
    const Tensor spectrum = frames.tensor().transpose(-1, -2);
    const Lengths lengths = frames.padded() ? Lengths(frames.lengths().ends(), -1) : Lengths();
    call.out("spectrum", Value(spectrum).with_lengths(lengths));
    call.out("real", Value(at::real(spectrum)).with_lengths(lengths));
    call.out("imag", Value(at::imag(spectrum)).with_lengths(lengths));
  }

 private:
  StftSettings stft_;
  Lane lane_;
};

class InverseStftNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "inverse_stft",
        .help = "Turns a spectrum that `complex_stft` made with the same options back into audio",
        .inputs = {{"spectrum",
                    "[..., n_fft / 2 + 1, frames]: complex, or the real part beside `imag`"},
                   {.name = "imag", .help = "The imaginary part", .optional = true},
                   audio_port({.name = "like",
                               .help = "The result gets the rate, length and padding of this audio",
                               .optional = true,
                               .gradient = Gradient::stops})},
        .outputs =
            per_item({audio_port({"audio", "[..., samples]; without `like`, it has no rate"})}),
        .options = stft_options(),
        .check = check};
  }

  explicit InverseStftNode(const NodeSetup& setup) : stft_(read_stft_settings(setup.options)) {}

  void run(Call& call) override {
    const Tensor spectrum = spectrum_of(call).transpose(-1, -2);
    const Value& like = call.in("like");
    const Lengths& frames = call.in("spectrum").lengths();
    const Tensor counts =
        frames ? frames.mask(call.in("spectrum").tensor()).transpose(-1, -2) : Tensor();
    const Tensor audio = inverse_spectrum(spectrum, stft_, counts);
    const std::int64_t whole = audio.size(-1) - stft_.padding;
    if (like.absent()) {
      const Lengths samples =
          frames ? Lengths(whole - ((spectrum.size(-2) - frames.ends().amax(-2)) * stft_.hop), -1)
                 : Lengths();
      call.out("audio", Value(audio.slice(-1, 0, whole)).with_lengths(samples));
      return;
    }
    const std::int64_t length = like.tensor().size(-1);
    if (std::abs(length - whole) >= stft_.n_fft) {
      throw InputError(fmt::format(
          "the spectrum stands for {} samples, but 'like' has {}; give both nodes the same hop",
          whole, length));
    }
    call.out(
        "audio",
        like.with(like.lengths().filled(at::constant_pad_nd(audio, {0, length - audio.size(-1)}))));
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    check_stft_options(options, wires, report_error);
    const StftSettings stft = read_stft_settings(options);
    if (stft.hop >= stft.window)
      report_error("hop", "windows that do not overlap lose samples, so this STFT has no inverse",
                   "shorten 'hop' to half the window or less");
  }

  [[nodiscard]] Tensor spectrum_of(const Call& call) const {
    const Tensor given = call.in("spectrum").tensor();
    const std::int64_t bins = (stft_.n_fft / 2) + 1;
    if (given.dim() < 2 || given.size(-2) != bins)
      throw InputError(
          fmt::format("with n_fft = {}, it takes [..., {}, frames]", stft_.n_fft, bins));
    if (given.is_complex() == !call.in("imag").absent())
      throw InputError("wire either a complex 'spectrum', or its real part there and 'imag' too");
    return given.is_complex()
               ? given
               : at::complex(given.to(at::kFloat), call.in("imag").tensor().to(at::kFloat));
  }

  StftSettings stft_;
};

const Register<ComplexStftNode> complex_stft_type;
const Register<InverseStftNode> inverse_stft_type;

}  // namespace
}  // namespace flowrun
