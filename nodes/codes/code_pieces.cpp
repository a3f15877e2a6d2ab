#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/report.h"
#include "core/text.h"
#include "nodes/codes/code_file.h"
#include "nodes/sources/piece_source.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// A piece is some whole segments, or else some frames of the only one.
struct PieceCut {
  PieceCut(const CodeLayout& layout, std::int64_t seconds)
      : units(layout.model.segments ? layout.segments() : layout.frames()),
        per_piece(layout.model.segments
                      ? std::max<std::int64_t>(
                            1, seconds * layout.model.sample_rate / layout.model.segments->stride)
                      : seconds * layout.model.frame_rate()) {}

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
        "batch of size 1.",
        {{"codes", "[codebooks, frames], or a list with one for each segment"},
         {"scale", "The level, or a list of them; 1 for a model that does not normalize"},
         {"length", "The whole file's samples"}});
    OptionSpec& extensions = spec.options[index_of(spec.options, "extensions")];
    extensions.default_value = Literal::List{"ecdc", "npy", "safetensors"};
    spec.options.push_back(codec_option());
    return spec;
  }

  explicit CodePiecesNode(const NodeSetup& setup)
      : PieceSource(setup,
                    [model = codec_of(setup),
                     seconds = setup.options.integer("seconds")](const std::string& path) {
                      return PieceCut(open_code_file(path, model)->layout(), seconds).pieces();
                    }),
        provenance_(&setup.models.provenance()),
        name_(setup.options.text("model")),
        model_(codec_of(setup)),
        seconds_(setup.options.integer("seconds")) {}

 protected:
  void read_piece(Call& call) override {
    const auto file = open_code_file(call.item().source, model_);
    const CodeLayout& layout = file->layout();
    check_codec(layout.codec);
    const PieceCut cut(layout, seconds_);
    if (cut.pieces() != call.item().piece.count)
      throw BadItem("it changed while it was being read");
    std::vector<Tensor> codes;
    std::vector<Tensor> scales;
    for (const FrameSpan& span : cut.spans(layout, call.item().piece.index)) {
      codes.push_back(codes_in_range(file->codes(span)));
      scales.push_back(at::full({1}, checked_scale(file->scale(span.segment), call), at::kFloat));
    }
    call.out("codes", model_.segments ? Value(codes) : Value(codes.front()));
    call.out("scale", model_.segments ? Value(scales) : Value(scales.front()));
    call.out("length", layout.length);
  }

 private:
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
  std::int64_t seconds_;
};

const Register<CodePiecesNode> code_pieces_type;

}  // namespace
}  // namespace flowrun
