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

/// An image with all that it takes to show it, and nothing else of its file.
struct Photo {
  /// [channels, height, width]: grey, or red, green and blue, and then any alpha. Bytes, or int32
  /// for 16 bits.
  Tensor samples;
  /// The PNG chunks that say which colours the samples stand for, as they lie in a file.
  std::string color_space = {};
  bool lossy = false;
};

/// As `load_image`, but in the file's own channels and depth. What is wholly transparent is black.
Photo load_photo(const std::string& path);

/// 255, or 65,535 for 16 bits.
inline double white_of(const Tensor& samples) {
  return samples.scalar_type() == at::kInt ? 65'535 : 255;
}
/// These two are views, and also take a batch. The alpha may have no channel.
inline Tensor colors_of(const Tensor& samples) {
  return samples.slice(-3, 0, samples.size(-3) < 3 ? 1 : 3);
}
inline Tensor alpha_of(const Tensor& samples) {
  return samples.slice(-3, samples.size(-3) < 3 ? 1 : 3);
}

/// A decoder may give more than `rgb_bytes`, which only lets it save work.
enum class Decoding { rgb_bytes, as_stored };

/// What a decoder yields.
struct StoredImage {
  Photo photo;                    ///< Not yet upright.
  std::uint32_t orientation = 1;  ///< As in EXIF and TIFF, where 1 is upright.
};

StoredImage decode_jpeg(std::string_view bytes, Decoding decoding);
StoredImage decode_png(std::string_view bytes, Decoding decoding);

StoredImage decode_webp(std::string_view bytes, Decoding decoding);
StoredImage decode_tiff(std::string_view bytes, Decoding decoding);
StoredImage decode_bmp(std::string_view bytes, Decoding decoding);

/// From an EXIF block, with or without the mark before its TIFF header. A broken one says upright.
std::uint32_t exif_orientation(std::string_view exif);

/// Throws BadItem for a size past the limits.
void check_image_size(std::int64_t height, std::int64_t width);

}  // namespace flowrun
