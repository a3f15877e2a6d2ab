#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/encoding.h"
#include "core/text.h"
#include "nodes/corpus/field_rules.h"
#include "nodes/io/names.h"
#include "nodes/text/tokenizer.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

class TokenizeNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "tokenize",
        .help =
            "Cuts a caption into tokens. Above `batch`, a blank one is a bad file, and a "
            "list stands for its first element. Below, it makes a batch of a list, or of one "
            "text, which is refused if it is too long.",
        .inputs = {{.name = "text", .help = "The caption", .gradient = Gradient::stops}},
        .outputs = per_item({{"ids", "[length], or below `batch` [texts, length]; padded with 0"},
                             {"mask", "1 for a token and 0 for padding"}}),
        .options = {
            {.name = "vocabulary",
             .kind = OptionKind::path,
             .help =
                 "A SentencePiece file, a T5 folder or hf:OWNER/NAME; without it, words are hashed",
             .optional = true,
             .harmless = true},
            {"buckets", OptionKind::integer, "The ids that hashed words share", 4096,
             between(3, 1 << 20)},
            {"length", OptionKind::integer, "Tokens to pad or cut to, the closing one among them",
             128, between(2, 1 << 14)}}};
  }

  explicit TokenizeNode(const NodeSetup& setup)
      : tokenizer_(setup.options.has("vocabulary")
                       ? sentencepiece_tokenizer(setup.options.text("vocabulary"))
                       : hashing_tokenizer(setup.options.integer("buckets"))),
        length_(setup.options.integer("length")),
        device_(setup.device) {}

  void run(Call& call) override {
    const Value& given = call.in("text");
    Value::List texts = given.is_list() ? given.list() : Value::List{given};
    const bool one_item = call.in_data_lane();
    const bool is_prompt = !one_item && !given.is_list();
    if (one_item) texts.resize(1);
    const Tensor ids = at::zeros({std::ssize(texts), length_}, at::kLong);
    const Tensor mask = at::zeros_like(ids);
    for (std::int64_t row = 0; row < std::ssize(texts); ++row) {
      const std::string text = texts[row].absent() ? "" : field_text(texts[row].literal());
      if (!is_utf8(text)) {
        const std::string cause = fmt::format("the text {} is not UTF-8", in_quotes(text));
        if (one_item) throw BadItem(cause);
        throw InputError(cause);
      }
      if (one_item && trim_spaces(text).empty()) throw BadItem("its caption is empty");
      const std::vector<std::int64_t> tokens = tokens_of(text, is_prompt);
      ids[row].narrow(0, 0, std::ssize(tokens)).copy_(at::tensor(tokens, at::kLong));
      mask[row].narrow(0, 0, std::ssize(tokens)).fill_(1);
    }
    call.out("ids", one_item ? ids[0] : to_device(ids, device_));
    call.out("mask", one_item ? mask[0] : to_device(mask, device_));
  }

 private:
  [[nodiscard]] std::vector<std::int64_t> tokens_of(const std::string& text, bool is_prompt) const {
    std::vector<std::int64_t> tokens = tokenizer_->ids(text);
    const std::int64_t closing = tokenizer_->closing_id();
    const std::int64_t room = length_ - (closing >= 0 ? 1 : 0);
    if (std::ssize(tokens) > room) {
      // Long captions are common in data, but a cut prompt asks for something else.
      if (is_prompt) {
        throw InputError(fmt::format(
            "the text is too long: it has {} tokens, and the model reads at most {}; shorten it",
            tokens.size(), room));
      }
      tokens.resize(room);
    }
    if (closing >= 0) tokens.push_back(closing);
    return tokens;
  }

  std::unique_ptr<Tokenizer> tokenizer_;
  std::int64_t length_;
  at::Device device_;
};

const Register<TokenizeNode> tokenize_type;

}  // namespace
}  // namespace flowrun
