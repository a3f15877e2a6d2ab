#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/codes/code_file.h"
#include "nodes/codes/code_index.h"
#include "nodes/codes/live_codes.h"
#include "nodes/output/piece_writer.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class WriteCodesNode : public PieceWriter {
 public:
  static NodeSpec spec() {
    NodeSpec spec =
        spec_with("write_codes",
                  "Joins the codes of each file's pieces into one .ecdc, .npy or .safetensors "
                  "file. A folder of them also gets an index.jsonl.",
                  {{"codes", "It comes from the model's `encode`"},
                   {.name = "scale",
                    .help = "It comes from the model's `encode`, if the model normalizes",
                    .optional = true}},
                  {"ecdc", "npy", "safetensors"});
    spec.options.push_back(codec_option());
    return spec;
  }

  explicit WriteCodesNode(const NodeSetup& setup) : PieceWriter(setup) {
    const CodecFacts model = codec_of(setup);
    if (target().is_folder()) index_ = std::make_shared<CodeIndex>(target().path(), setup);
    open_with([model, index = index_, format = target().format(),
               provenance = &setup.models.provenance(), name = setup.options.text("model")](
                  OutputFile& file, const Ports& piece,
                  std::int64_t length) -> std::unique_ptr<Content> {
      if (length == 0 && !(file.is_pipe() && takes_live_form(model))) return nullptr;
      const Tensor first = checked_codes(piece.in("codes").tensors().at(0), model);
      CodeLayout layout(model, length, first.size(1));
      if (length > 0) layout.allow_frames(first.size(2));
      layout.codec = provenance->identity(name);
      return std::make_unique<Codes>(write_code_file(file, format, layout), layout, index.get());
    });
  }

  [[nodiscard]] bool has_finished(const FileSource::File& file) override {
    return index_ && index_->has(file.path);
  }

  void finish(Call& call) override {
    PieceWriter::finish(call);
    if (!index_) return;
    call.wait_for_write(call.write([] {}));
    index_->close(call.ranks(), call.writes());
  }

 private:
  class Codes : public Content {
   public:
    Codes(std::unique_ptr<CodeWriter> writer, CodeLayout layout, CodeIndex* index)
        : writer_(std::move(writer)), layout_(std::move(layout)), index_(index) {}

    void add(const Ports& piece) override {
      learn_length(piece.in("length").integer());
      const std::vector<Tensor> parts = piece.in("codes").tensors();
      for (std::size_t part = 0; part < parts.size(); ++part) {
        const Tensor codes = checked_codes(parts[part], layout_.model)[0];
        next_.count = codes.size(-1);
        if (next_.segment == layout_.segments() || codes.size(0) != layout_.codebooks ||
            (layout_.length > 0 && next_.first + next_.count > layout_.frames_of(next_.segment)))
          refuse();
        if (!layout_.model.normalize && !piece.in("scale").absent())
          throw InputError(
              "the model yields a scale, which is stored only if it has the fact normalize");
        if (layout_.model.normalize && next_.first == 0)
          writer_->write_scale(next_.segment, scale_of(piece, part));
        writer_->write_codes(next_, codes);
        next_.first += next_.count;
        if (layout_.length > 0 && next_.first == layout_.frames_of(next_.segment))
          next_ = {.segment = next_.segment + 1};
      }
    }

    void finish(std::int64_t length) override {
      learn_length(length);
      if (next_.segment != layout_.segments()) refuse();
    }

    void placed(const std::filesystem::path& file, const std::string& source,
                const std::string& name) override {
      if (index_ != nullptr) index_->add(file, source, name, layout_);
    }

   private:
    void learn_length(std::int64_t length) {
      if (layout_.length > 0 || length == 0) return;
      layout_.length = length;
      writer_->learn_length(length);
      if (next_.first == layout_.frames()) next_ = {.segment = 1};
    }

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
    CodeIndex* index_;
    FrameSpan next_;
  };

  std::shared_ptr<CodeIndex> index_;
};

const Register<WriteCodesNode> write_codes_type;

}  // namespace
}  // namespace flowrun
