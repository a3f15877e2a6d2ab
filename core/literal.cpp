#include "core/literal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>

#include <algorithm>

namespace flowrun {
namespace {

/// TOML holds only Unicode, and a file's name any bytes. Others are written as these private ones.
constexpr gunichar first_byte_escape = 0x10fe00;

std::string quoted_toml(std::string_view text) {
  std::string result = "\"";
  const char* invalid = nullptr;
  for (const char& c : text) {
    if (invalid == nullptr || invalid < &c)
      g_utf8_validate_len(&c, std::to_address(text.end()) - &c, &invalid);
    if (&c == invalid && c != 0) {
      result += fmt::format("\\U{:08x}", first_byte_escape + static_cast<unsigned char>(c));
    } else if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      result += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + '"';
}

}  // namespace

std::string with_bytes_unescaped(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const gunichar code = g_utf8_get_char_validated(&text[at], std::ssize(text.substr(at)));
    const bool is_escape = code >= first_byte_escape + 0x80 && code <= first_byte_escape + 0xff;
    bytes += is_escape ? static_cast<char>(code - first_byte_escape) : text[at];
    if (is_escape) at += 3;
  }
  return bytes;
}

Literal::Literal() = default;
Literal::Literal(bool value) : data(value) {}
Literal::Literal(int value) : data(std::int64_t{value}) {}
Literal::Literal(std::int64_t value) : data(value) {}
Literal::Literal(double value) : data(value) {}
Literal::Literal(const char* value) : data(std::string(value)) {}
Literal::Literal(std::string value) : data(std::move(value)) {}
Literal::Literal(List value) : data(std::move(value)) {}
Literal::Literal(Table value) : data(std::move(value)) {}

const Literal* Literal::find(std::string_view key) const {
  if (!is<Table>()) return nullptr;
  const auto found = std::ranges::find(as<Table>(), key, &Entry::key);
  return found == as<Table>().end() ? nullptr : &found->value;
}

std::string Literal::str() const {
  if (is<None>()) return "none";
  if (is<bool>()) return as<bool>() ? "true" : "false";
  if (is<std::int64_t>()) return std::to_string(as<std::int64_t>());
  if (is<std::string>()) return quoted_toml(as<std::string>());
  if (is<double>()) {
    const std::string text = fmt::format("{}", as<double>());
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  std::vector<std::string> parts;
  if (is<List>()) {
    for (const Literal& element : as<List>()) parts.push_back(element.str());
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }
  for (const Entry& entry : as<Table>()) {
    parts.push_back(toml_key(entry.key) + " = " + entry.value.str());
  }
  return parts.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(parts, ", "));
}

std::string Literal::brief() const {
  constexpr std::size_t longest = 120;
  const std::string text = str();
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

std::size_t Literal::bytes() const {
  std::size_t total = 8;
  if (is<std::string>()) total += as<std::string>().size();
  if (is<List>()) {
    for (const Literal& element : as<List>()) total += element.bytes();
  }
  if (is<Table>()) {
    for (const Entry& entry : as<Table>()) total += entry.key.size() + entry.value.bytes();
  }
  return total;
}

std::string toml_key(const std::string& key) {
  const auto bare = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return !key.empty() && std::ranges::all_of(key, bare) ? key : quoted_toml(key);
}

}  // namespace flowrun
