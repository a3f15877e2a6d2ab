#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/value.h"

// An image on a wire is bytes [channels, height, width], or with a first axis for a batch.
namespace flowrun {

constexpr std::int64_t max_image_pixels = std::int64_t{1} << 27;
constexpr std::int64_t max_image_side = 65'500;

/// A file by its content, whatever its name, or a built-in image: red, green and blue, upright.
/// Throws BadItem for what is wrong with the file, and IoError for what is wrong with reading it.
Tensor load_image(const std::string& path);

/// What a decoder yields.
struct StoredImage {
  Tensor pixels;     ///< [height, width, 3]
  std::string exif;  ///< From its TIFF header on; may be empty.
};

StoredImage decode_jpeg(std::string_view bytes);
StoredImage decode_png(std::string_view bytes);

/// Throws BadItem for a size past the limits.
void check_image_size(std::int64_t height, std::int64_t width);

}  // namespace flowrun
