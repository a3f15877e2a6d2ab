#pragma once

#include <string>
#include <string_view>
#include <vector>

// File names and other short texts.
namespace flowrun {

std::string lower_case(std::string_view text);
std::string_view trim_spaces(std::string_view text);
/// The runs of letters and digits. Whatever is not ASCII counts as a letter.
std::vector<std::string> words_of(std::string_view text);

/// Up to five letters and digits, with a letter among them, after the last dot: "take.1" has none.
/// The only longer one is "safetensors".
std::string_view extension_of(std::string_view name);
std::string_view without_extension(std::string_view name);
/// `extensions` are in lower case; the name may be in any.
bool has_extension(std::string_view name, const std::vector<std::string>& extensions);

const std::vector<std::string>& audio_extensions();
const std::vector<std::string>& image_extensions();

}  // namespace flowrun
