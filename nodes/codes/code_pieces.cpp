#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/report.h"
#include "core/text.h"
#include "nodes/codes/code_file.h"
#include "nodes/codes/ecdc.h"
#include "nodes/codes/live_codes.h"
#include "nodes/io/standard_input.h"
#include "nodes/sources/piece_source.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// A piece is some whole segments, or else some frames of the only one.
struct PieceCut {
  PieceCut(const CodeLayout& layout, double seconds)
      : units(layout.model.segments ? layout.segments() : layout.frames()),
        per_piece(std::max<std::int64_t>(
            1,
            std::llround(seconds * static_cast<double>(layout.model.sample_rate) /
                         static_cast<double>(layout.model.segments ? layout.model.segments->stride
                                                                   : layout.model.hop)))) {}

  [[nodiscard]] std::int64_t pieces() const { return (units + per_piece - 1) / per_piece; }

  [[nodiscard]] std::vector<FrameSpan> spans(const CodeLayout& layout, std::int64_t piece) const {
    const std::int64_t first = piece * per_piece;
    const std::int64_t end = std::min(first + per_piece, units);
    if (!layout.model.segments) return {{.first = first, .count = end - first}};
    std::vector<FrameSpan> all;
    for (std::int64_t segment = first; segment < end; ++segment)
      all.push_back({.segment = segment, .count = layout.frames_of(segment)});
    return all;
  }

  std::int64_t units;
  std::int64_t per_piece;
};

class CodePiecesNode : public PieceSource {
 public:
  static NodeSpec spec() {
    NodeSpec spec = spec_with(
        "code_pieces",
        "Lists .ecdc, .npy and .safetensors files of codes and yields each piece by piece, for a "
        "batch of size 1. The path \"-\" reads .ecdc from the standard input.",
        {{"codes", "[codebooks, frames], or a list with one for each segment"},
         {"scale", "The level, or a list of them; 1 for a model that does not normalize"},
         {"length", "The whole file's samples; 0 until a live stream's last piece"}});
    OptionSpec& extensions = spec.options[index_of(spec.options, "extensions")];
    extensions.default_value = Literal::List{"ecdc", "npy", "safetensors"};
    spec.options.push_back(codec_option());
    return spec;
  }

  explicit CodePiecesNode(const NodeSetup& setup)
      : PieceSource(setup,
                    [model = codec_of(setup),
                     seconds = setup.options.number("seconds")](const std::string& path) {
                      return static_cast<double>(
                          PieceCut(open_code_file(path, model)->layout(), seconds).pieces());
                    }),
        provenance_(&setup.models.provenance()),
        name_(setup.options.text("model")),
        model_(codec_of(setup)),
        seconds_(setup.options.number("seconds")) {}

 protected:
  void read_piece(Call& call, const std::string& /*name*/) override {
    const auto file = open_code_file(call.item().source, model_);
    if (PieceCut(file->layout(), seconds_).pieces() != call.item().piece.count)
      throw BadItem("it changed while it was being read");
    yield(*file, call.item().piece.index, call);
  }

  bool read_from_pipe(Call& call) override {
    const ReadBytes read = [this](std::int64_t offset, std::int64_t count) {
      return pipe_.bytes_at(offset, count);
    };
    if (!piped_) piped_ = read_ecdc_header(read, model_);
    const auto& [layout, start] = *piped_;
    const PieceCut cut(layout, seconds_);
    const std::int64_t piece = call.item().slot;
    if (layout.length > 0) {
      yield(*open_ecdc(read, std::nullopt, model_), piece, call);
      return piece + 1 == cut.pieces();
    }
    check_codec(layout.codec);
    const ReadBytes read_once = [&](std::int64_t offset, std::int64_t count) {
      pipe_.forget_before(offset);
      return read(offset, count);
    };
    const LiveFrames frames =
        read_live_codes(read_once, layout, start, piece * cut.per_piece, cut.per_piece);
    call.out("codes", codes_in_range(frames.codes));
    call.out("scale", at::ones({1}));
    call.out("length", frames.length);
    return frames.length > 0;
  }

 private:
  void yield(CodeReader& file, std::int64_t piece, Call& call) const {
    const CodeLayout& layout = file.layout();
    check_codec(layout.codec);
    std::vector<Tensor> codes;
    std::vector<Tensor> scales;
    for (const FrameSpan& span : PieceCut(layout, seconds_).spans(layout, piece)) {
      codes.push_back(codes_in_range(file.codes(span)));
      scales.push_back(at::full({1}, checked_scale(file.scale(span.segment), call), at::kFloat));
    }
    call.out("codes", model_.segments ? Value(codes) : Value(codes.front()));
    call.out("scale", model_.segments ? Value(scales) : Value(scales.front()));
    call.out("length", layout.length);
  }

  void check_codec(const std::string& theirs) const {
    if (theirs.empty() || provenance_->accepts_changes()) return;
    const std::string ours = provenance_->identity(name_);
    if (theirs == ours) return;
    throw BadItem(fmt::format(
        "made by another model: its codec is {}, and this one {}. Decode it with the weights that "
        "encoded it, or add --accept-changes",
        in_quotes(theirs), in_quotes(ours)));
  }

  [[nodiscard]] Tensor codes_in_range(Tensor codes) const {
    if (codes.numel() == 0) return codes;
    const auto lowest = codes.min().item<std::int64_t>();
    const auto highest = codes.max().item<std::int64_t>();
    if (lowest >= 0 && highest < model_.codebook_size) return codes;
    throw BadItem(
        fmt::format("made by another model: its codes span {} to {}, and this one's 0 to {}",
                    lowest, highest, model_.codebook_size - 1));
  }

  [[nodiscard]] float checked_scale(std::optional<float> scale, const Call& call) const {
    constexpr float usual_level = 0.1F;
    constexpr float highest_level = 1e6F;
    if (!model_.normalize) return 1;
    if (!scale) call.warn(fmt::format("it has no scale, so it gets an RMS of {}", usual_level));
    const float level = scale.value_or(usual_level);
    if (level >= 0 && level < highest_level) return level;
    throw BadItem(fmt::format("malformed, or made by another model: it has the scale {}", level));
  }

  Provenance* provenance_;
  std::string name_;
  CodecFacts model_;
  double seconds_;
  StandardInput pipe_;
  std::optional<EcdcHeader> piped_;
};

const Register<CodePiecesNode> code_pieces_type;

}  // namespace
}  // namespace flowrun
