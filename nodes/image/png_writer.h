#pragma once

#include <span>
#include <string>
#include <string_view>

#include "nodes/image/decode.h"

namespace flowrun {

/// A PNG file of [height, width, channels]. With a `palette` of red, green and blue, its one
/// channel holds places in that.
std::string encode_pixels(const Tensor& pixels, std::span<const std::uint8_t> palette = {});

/// A PNG file with the photo's very samples and its colour space, and no other metadata.
std::string encode_photo(const Photo& photo);

/// The bytes of one chunk, with its length and checksum.
std::string png_chunk(std::string_view type, std::string_view data);

/// The chunk that holds an ICC profile.
std::string icc_profile_chunk(std::string_view profile);

/// As a PNG file stores them.
std::string png_numbers(std::initializer_list<std::uint32_t> numbers);

}  // namespace flowrun
