#include "nodes/text/tokenizer.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>
#include <xxhash.h>

#include <filesystem>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/io/names.h"
#include "runtime/files.h"
#include "runtime/hub.h"

namespace flowrun {
namespace {

constexpr std::string_view vocabulary_name = "spiece.model";

std::filesystem::path vocabulary_file(const std::string& place) {
  if (place.starts_with(hub_prefix))
    return hub_file(place.substr(hub_prefix.size()), vocabulary_name);
  const std::filesystem::path path = place;
  return is_directory(path) ? path / vocabulary_name : path;
}

class SentencePieces : public Tokenizer {
 public:
  explicit SentencePieces(const std::filesystem::path& file) {
    constexpr std::uintmax_t max_bytes = 64U << 20U;
    if (!is_regular_file(file)) {
      throw InputError(
          fmt::format("there is no vocabulary {}; transformers 5 does not save it, so copy {} from "
                      "the model that yours began as",
                      printable(file.string()), vocabulary_name));
    }
    if (file_size(file) > max_bytes || !processor_.LoadFromSerializedProto(read_file(file)).ok())
      throw InputError(printable(file.string()) + " is no SentencePiece vocabulary");
  }

  [[nodiscard]] std::vector<std::int64_t> ids(const std::string& text) const override {
    const std::vector<int> pieces = processor_.EncodeAsIds(text);
    return {pieces.begin(), pieces.end()};
  }

  [[nodiscard]] std::int64_t closing_id() const override { return processor_.eos_id(); }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

class HashedWords : public Tokenizer {
 public:
  explicit HashedWords(std::int64_t buckets) : buckets_(buckets) {}

  [[nodiscard]] std::vector<std::int64_t> ids(const std::string& text) const override {
    std::vector<std::int64_t> hashes;
    for (const std::string& word : words_of(lower_case(text)))
      hashes.push_back(
          2 + static_cast<std::int64_t>(XXH3_64bits(word.data(), word.size()) % (buckets_ - 2)));
    return hashes;
  }

  [[nodiscard]] std::int64_t closing_id() const override { return 1; }

 private:
  std::uint64_t buckets_;
};

}  // namespace

std::unique_ptr<Tokenizer> sentencepiece_tokenizer(const std::string& place) {
  return std::make_unique<SentencePieces>(vocabulary_file(place));
}

std::unique_ptr<Tokenizer> hashing_tokenizer(std::int64_t buckets) {
  return std::make_unique<HashedWords>(buckets);
}

}  // namespace flowrun
