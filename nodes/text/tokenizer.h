#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace flowrun {

/// Cuts text into token ids. Any number of threads may use one.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Without the closing token.
  [[nodiscard]] virtual std::vector<std::int64_t> ids(const std::string& text) const = 0;
  /// The token that closes a text, if there is one; otherwise negative.
  [[nodiscard]] virtual std::int64_t closing_id() const = 0;
};

/// From a SentencePiece file, a folder with a spiece.model, or "hf:OWNER/NAME". Throws InputError.
std::unique_ptr<Tokenizer> sentencepiece_tokenizer(const std::string& place);

/// Needs no vocabulary: each word's id is a hash, from 2 to `buckets` - 1.
std::unique_ptr<Tokenizer> hashing_tokenizer(std::int64_t buckets);

}  // namespace flowrun
