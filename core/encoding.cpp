#include "core/encoding.h"

#include <fmt/format.h>
#include <glib.h>

#include <algorithm>

#include "core/text.h"

namespace flowrun {
namespace {

/// `read` becomes the number of bytes before the first that cannot be converted.
std::optional<std::string> convert_text(std::string_view bytes, const std::string& from,
                                        const std::string& to, std::size_t& read) {
  std::size_t written = 0;
  g_autofree char* text =
      g_convert(bytes.empty() ? "" : std::to_address(bytes.begin()), std::ssize(bytes), to.c_str(),
                from.c_str(), &read, &written, nullptr);
  if (text == nullptr || read < bytes.size()) return std::nullopt;
  return std::string(text, written);
}

std::int64_t line_after(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

}  // namespace

NotText::NotText(std::int64_t at_line, const std::string& encoding)
    : InputError(fmt::format("line {}: this is not text in {}", at_line, printable(encoding))),
      line(at_line) {}

bool is_known_encoding(const std::string& encoding) {
  // After a slash come requests to drop or replace what does not fit.
  return !encoding.empty() && encoding.find('/') == std::string::npos && encode_text("", encoding);
}

bool is_utf8(std::string_view bytes) {
  return g_utf8_validate_len(bytes.data(), bytes.size(), nullptr) != 0;
}

std::string encoding_of(std::string_view bytes, const std::string& stated) {
  if (bytes.starts_with("\xff\xfe")) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff")) return "UTF-16BE";
  return stated.empty() || bytes.starts_with("\xef\xbb\xbf") ? "UTF-8" : stated;
}

std::string decode_text(std::string_view bytes, const std::string& stated) {
  const std::string encoding = encoding_of(bytes, stated);
  std::size_t read = 0;
  std::optional<std::string> text = convert_text(bytes, encoding, "UTF-8", read);
  if (!text) {
    const auto before = convert_text(bytes.substr(0, read), encoding, "UTF-8", read);
    throw NotText(line_after(before.value_or("")), encoding);
  }
  if (const char* end = nullptr; g_utf8_validate_len(text->data(), text->size(), &end) == 0)
    throw NotText(line_after({text->data(), end}), encoding);
  if (text->starts_with("\xef\xbb\xbf")) text->erase(0, 3);
  return std::move(*text);
}

std::optional<std::string> encode_text(std::string_view text, const std::string& encoding) {
  std::size_t read = 0;
  return convert_text(text, "UTF-8", encoding, read);
}

}  // namespace flowrun
