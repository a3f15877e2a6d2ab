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
                  {{"audio", "[batch, channels, samples]"}}, {"wav", "flac"});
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

  explicit WriteRecordingNode(const NodeSetup& setup) : PieceWriter(setup) {
    open_with([format = AudioEncoding::holding(target().format(), setup.options.integer("bits"))](
                  OutputFile& file, const Ports& piece, std::int64_t length) {
      AudioEncoding encoding = format;
      encoding.is_stream = file.is_pipe();
      return std::make_unique<Recording>(file, piece.in("audio"), length, encoding);
    });
  }

 private:
  class Recording : public Content {
   public:
    Recording(OutputFile& file, const Value& audio, std::int64_t length,
              const AudioEncoding& encoding)
        : encoder_([&file](std::int64_t offset,
                           std::string_view bytes) { file.write_at(offset, bytes); },
                   audio.tensor().size(1), length, audio.audio().rate, encoding) {}

    void add(const Ports& piece) override {
      const Tensor samples = piece.in("audio").tensor()[0];
      if (!samples.isfinite().all().item<bool>())
        throw std::runtime_error("the audio to be written is not finite; the model is broken");
      written_ += samples.size(-1);
      if (samples.numel() > 0) encoder_.add(samples);
    }

    void finish(std::int64_t length) override {
      if (written_ != length)
        throw InputError(
            fmt::format("the audio differs from its length by {} samples", written_ - length));
      encoder_.finish();
    }

   private:
    std::int64_t written_ = 0;
    AudioEncoder encoder_;
  };
};

const Register<WriteRecordingNode> write_recording_type;

}  // namespace
}  // namespace flowrun
