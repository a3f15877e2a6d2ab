#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/diagnostic.h"

// Turns bytes into text. Encodings have the names that `iconv -l` lists.
namespace flowrun {

/// Bytes that are no text in the encoding that was tried.
class NotText : public InputError {
 public:
  NotText(std::int64_t at_line, const std::string& encoding);

  std::int64_t line;
};

bool is_known_encoding(const std::string& encoding);

/// Valid UTF-8 without a null character.
bool is_utf8(std::string_view bytes);

/// What the byte-order mark says, or else `stated`, or else "UTF-8".
std::string encoding_of(std::string_view bytes, const std::string& stated);

/// The text in UTF-8, without its byte-order mark. Line ends stay as they are. Throws NotText.
std::string decode_text(std::string_view bytes, const std::string& stated = {});

/// Nothing if the encoding lacks one of the characters.
std::optional<std::string> encode_text(std::string_view text, const std::string& encoding);

}  // namespace flowrun
