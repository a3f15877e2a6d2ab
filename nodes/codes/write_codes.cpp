#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/codes/code_file.h"
#include "nodes/output/piece_writer.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class WriteCodesNode : public PieceWriter {
 public:
  static NodeSpec spec() {
    NodeSpec spec = spec_with(
        "write_codes",
        "Joins the codes of each file's pieces into one .ecdc, .npy or .safetensors file.",
        {{"codes", "It comes from the model's `encode`, for a batch of one"},
         {.name = "scale",
          .help = "It comes from the model's `encode`, if the model normalizes",
          .optional = true}},
        {"ecdc", "npy", "safetensors"});
    spec.options.push_back(codec_option());
    return spec;
  }

  explicit WriteCodesNode(const NodeSetup& setup)
      : PieceWriter(setup, [model = codec_of(setup), provenance = &setup.models.provenance(),
                            name = setup.options.text("model")](
                               PartialFile& file, const std::string& format, const Ports& piece) {
          const Tensor first = checked_codes(piece.in("codes").tensors().at(0), model);
          CodeLayout layout(model, piece.in("length").integer(), first.size(1));
          layout.allow_frames(first.size(2));
          layout.codec = provenance->identity(name);
          return std::make_unique<Codes>(write_code_file(file, format, layout), layout);
        }) {}

 private:
  class Codes : public Content {
   public:
    Codes(std::unique_ptr<CodeWriter> writer, CodeLayout layout)
        : writer_(std::move(writer)), layout_(std::move(layout)) {}

    void add(const Ports& piece) override {
      const std::vector<Tensor> parts = piece.in("codes").tensors();
      for (std::size_t part = 0; part < parts.size(); ++part) {
        const Tensor codes = checked_codes(parts[part], layout_.model)[0];
        next_.count = codes.size(-1);
        if (next_.segment == layout_.segments() || codes.size(0) != layout_.codebooks ||
            next_.first + next_.count > layout_.frames_of(next_.segment))
          refuse();
        if (!layout_.model.normalize && !piece.in("scale").absent())
          throw InputError(
              "the model yields a scale, which is stored only if it has the fact normalize");
        if (layout_.model.normalize && next_.first == 0)
          writer_->write_scale(next_.segment, scale_of(piece, part));
        writer_->write_codes(next_, codes);
        next_.first += next_.count;
        if (next_.first == layout_.frames_of(next_.segment)) next_ = {.segment = next_.segment + 1};
      }
    }

    void finish() override {
      if (next_.segment != layout_.segments()) refuse();
    }

   private:
    [[noreturn]] void refuse() const {
      throw InputError(fmt::format(
          "the codes are not what the model makes of {} samples at one bandwidth, with a hop of {}",
          layout_.length, layout_.model.hop));
    }

    static float scale_of(const Ports& piece, std::size_t part) {
      if (piece.in("scale").absent()) throw InputError("the model normalizes, so wire its 'scale'");
      return piece.in("scale").tensors().at(part).item<float>();
    }

    std::unique_ptr<CodeWriter> writer_;
    CodeLayout layout_;
    FrameSpan next_;
  };
};

const Register<WriteCodesNode> write_codes_type;

}  // namespace
}  // namespace flowrun
