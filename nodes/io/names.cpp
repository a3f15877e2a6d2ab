#include "nodes/io/names.h"

#include <algorithm>

namespace flowrun {

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trim_spaces(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    if (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    if (text.starts_with(no_break_space)) text.remove_prefix(no_break_space.size());
    if (text.ends_with(no_break_space)) text.remove_suffix(no_break_space.size());
  }
  return text;
}

std::string_view extension_of(std::string_view name) {
  constexpr std::size_t longest = 5;
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || dot == 0 || name[dot - 1] == '/') return {};
  const std::string_view extension = name.substr(dot + 1);
  if (extension.size() > longest && lower_case(extension) != "safetensors") return {};
  bool has_letter = false;
  for (const char letter : lower_case(extension)) {
    if (letter >= 'a' && letter <= 'z') {
      has_letter = true;
    } else if (letter < '0' || letter > '9') {
      return {};
    }
  }
  return has_letter ? extension : std::string_view();
}

std::string_view without_extension(std::string_view name) {
  const std::string_view extension = extension_of(name);
  return extension.empty() ? name : name.substr(0, name.size() - extension.size() - 1);
}

bool has_extension(std::string_view name, const std::vector<std::string>& extensions) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(extensions, [&](const std::string& extension) {
    return lower.size() > extension.size() && lower.ends_with(extension) &&
           lower[lower.size() - extension.size() - 1] == '.';
  });
}

const std::vector<std::string>& audio_extensions() {
  static const std::vector<std::string> extensions = {
      "wav",  "flac", "mp3", "ogg", "opus", "m4a", "aac",  "ac3",  "aif", "aifc",
      "aiff", "amr",  "ape", "au",  "bwf",  "caf", "m4b",  "mka",  "mp2", "mp4",
      "oga",  "rf64", "snd", "sph", "tta",  "w64", "wave", "webm", "wma", "wv"};
  return extensions;
}

const std::vector<std::string>& image_extensions() {
  static const std::vector<std::string> extensions = {"png",  "jpg", "jpeg", "jpe", "jfif",
                                                      "webp", "bmp", "tif",  "tiff"};
  return extensions;
}

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words(1);
  for (const char c : text) {
    if (const auto byte = static_cast<unsigned char>(c); byte >= 0x80 || std::isalnum(byte) != 0) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

}  // namespace flowrun
