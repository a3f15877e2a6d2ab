#include <fmt/format.h>

#include "nodes/audio/formats/encode.h"
#include "nodes/output/piece_writer.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class WriteRecordingNode : public PieceWriter {
 public:
  static NodeSpec spec() {
    NodeSpec spec =
        spec_with("write_recording", "Joins the pieces of each file into one audio file.",
                  {{"audio", "A batch of one"}}, {"wav", "flac"});
    spec.options.push_back(
        {.name = "bits",
         .kind = OptionKind::integer,
         .help = "16 or 24, which clip at full scale, or 32 for floating-point WAV and 24-bit FLAC",
         .default_value = 32,
         .range = between(16, 32)});
    spec.check = [](const Options& options, const auto& /*wires*/,
                    const ReportError& report_error) {
      if (options.integer("bits") % 8 == 0) return;
      report_error("bits", fmt::format("cannot write {} bits", options.integer("bits")),
                   "take 16, 24 or 32");
    };
    return spec;
  }

  explicit WriteRecordingNode(const NodeSetup& setup)
      : PieceWriter(setup, [bits = setup.options.integer("bits")](
                               PartialFile& file, const std::string& format, const Ports& piece) {
          return std::make_unique<Recording>(file, piece, AudioEncoding::holding(format, bits));
        }) {}

 private:
  class Recording : public Content {
   public:
    Recording(PartialFile& file, const Ports& piece, const AudioEncoding& encoding)
        : missing_(piece.in("length").integer()),
          encoder_([&file](std::int64_t offset,
                           std::string_view bytes) { file.write_at(offset, bytes); },
                   piece.in("audio").tensor().size(1), missing_, piece.in("audio").audio().rate,
                   encoding) {}

    void add(const Ports& piece) override {
      const Tensor samples = piece.in("audio").tensor()[0];
      if (!samples.isfinite().all().item<bool>())
        throw std::runtime_error("the audio to be written is not finite; the model is broken");
      missing_ -= samples.size(-1);
      if (samples.numel() > 0) encoder_.add(samples);
    }

    void finish() override {
      if (missing_ != 0)
        throw InputError(fmt::format("the audio differs from its length by {} samples", -missing_));
      encoder_.finish();
    }

   private:
    std::int64_t missing_;
    AudioEncoder encoder_;
  };
};

const Register<WriteRecordingNode> write_recording_type;

}  // namespace
}  // namespace flowrun
