#include "nodes/image/decode.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/audio/generated.h"
#include "nodes/data/input_file.h"
#include "nodes/image/generated_images.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// 1 to 8, where 1 is upright. Broken metadata counts as none.
std::uint64_t exif_orientation(std::string_view exif) {
  constexpr std::uint64_t orientation_tag = 0x112;
  const auto number = [&](std::uint64_t offset, std::uint64_t bytes) {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i)
      value = (value * 256) +
              static_cast<unsigned char>(exif[offset + (exif[0] == 'M' ? i : bytes - 1 - i)]);
    return value;
  };
  const std::uint64_t directory = number(4, 4);
  for (std::uint64_t entry = 0; entry < number(directory, 2); ++entry) {
    const std::uint64_t place = directory + 2 + (12 * entry);
    const bool is_long = number(place + 2, 2) == 4;
    if (number(place, 2) == orientation_tag) return number(place + 8, is_long ? 4 : 2);
  }
  return 1;
}

Tensor upright(const StoredImage& stored) {
  Tensor image = stored.photo.samples;
  const std::uint64_t orientation = exif_orientation(stored.exif);
  if (orientation < 2 || orientation > 8) return image;
  if (orientation >= 5) image = image.transpose(1, 2);
  if (orientation % 4 >= 2) image = image.flip(2);
  if (orientation % 4 == 3 || orientation % 4 == 0) image = image.flip(1);
  return image;
}

[[noreturn]] void refuse_format(std::string_view bytes) {
  using namespace std::string_view_literals;
  for (const auto& [mark, name] : {std::pair("GIF8"sv, "GIF"),
                                   {"WEBP", "WebP"},
                                   {"BM", "BMP"},
                                   {"II*\0"sv, "TIFF"},
                                   {"MM\0*"sv, "TIFF"},
                                   {"ftyp", "HEIC or AVIF"}}) {
    if (bytes.substr(0, mark.size() < 4 ? 2 : 12).find(mark) != std::string_view::npos)
      throw BadItem(fmt::format("it is a {} file; convert it to PNG or JPEG", name));
  }
  throw BadItem(bytes.empty() ? "empty file" : "not an image: neither JPEG nor PNG");
}

Photo read_upright(const std::string& path, Decoding decoding) {
  constexpr std::int64_t max_bytes = std::int64_t{1} << 30;
  if (path.starts_with(builtin_prefix))
    return {generated_image(path.substr(builtin_prefix.size()))};
  const std::string bytes = read_input_file(path, max_bytes);
  const bool is_jpeg = bytes.starts_with("\xff\xd8");
  if (!is_jpeg && !bytes.starts_with("\x89PNG")) refuse_format(bytes);
  StoredImage stored = is_jpeg ? decode_jpeg(bytes, decoding) : decode_png(bytes, decoding);
  stored.photo.samples = upright(stored);
  return stored.photo;
}

}  // namespace

void check_image_size(std::int64_t height, std::int64_t width) {
  if (std::max(height, width) <= max_image_side && height * width <= max_image_pixels) return;
  throw BadItem(fmt::format("it has {} x {} pixels, and the limit is {} in all and {} a side",
                            width, height, max_image_pixels, max_image_side));
}

Tensor load_image(const std::string& path) {
  return read_upright(path, Decoding::rgb_bytes).samples;
}

Photo load_photo(const std::string& path) {
  Photo photo = read_upright(path, Decoding::as_stored);
  // An editor's eraser leaves the colours in the file.
  if (const Tensor alpha = alpha_of(photo.samples); alpha.numel() > 0)
    colors_of(photo.samples).masked_fill_(alpha == 0, 0);
  return photo;
}

}  // namespace flowrun
