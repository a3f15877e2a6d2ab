#include "nodes/image/decode.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <libexif/exif-data.h>

#include <memory>

#include "nodes/image/generated_images.h"
#include "nodes/io/builtin.h"
#include "nodes/io/input_file.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

Tensor upright(const StoredImage& stored) {
  Tensor image = stored.photo.samples;
  const std::uint32_t orientation = stored.orientation;
  if (orientation < 2 || orientation > 8) return image;
  if (orientation >= 5) image = image.transpose(1, 2);
  if (orientation % 4 >= 2) image = image.flip(2);
  if (orientation % 4 == 3 || orientation % 4 == 0) image = image.flip(1);
  return image;
}

StoredImage decode_by_content(std::string_view bytes, Decoding decoding) {
  using namespace std::string_view_literals;
  const auto has = [&](std::size_t offset, std::string_view mark) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(mark);
  };
  if (has(0, "\xff\xd8")) return decode_jpeg(bytes, decoding);
  if (has(0, "\x89PNG")) return decode_png(bytes, decoding);
  if (has(0, "RIFF") && has(8, "WEBP")) return decode_webp(bytes, decoding);
  if (has(0, "BM")) return decode_bmp(bytes, decoding);
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv))
    return decode_tiff(bytes, decoding);
  if (has(0, "GIF8") || has(4, "ftyp")) {
    throw BadItem(fmt::format("it is a {} file; convert it to PNG or JPEG",
                              has(0, "GIF8") ? "GIF" : "HEIC or AVIF"));
  }
  throw BadItem(bytes.empty() ? "empty file" : "not an image: no JPEG, PNG, WebP, TIFF or BMP");
}

Photo read_upright(const std::string& path, Decoding decoding) {
  constexpr std::int64_t max_bytes = std::int64_t{1} << 30;
  if (path.starts_with(builtin_prefix))
    return {generated_image(path.substr(builtin_prefix.size()))};
  const std::string bytes = read_input_file(path, max_bytes);
  StoredImage stored = decode_by_content(bytes, decoding);
  stored.photo.samples = upright(stored);
  return stored.photo;
}

}  // namespace

std::uint32_t exif_orientation(std::string_view exif) {
  const std::string mark("Exif\0\0", 6);
  if (exif.empty()) return 1;
  const std::string marked = (exif.starts_with(mark) ? "" : mark) + std::string(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(marked.data()), marked.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

void check_image_size(std::int64_t height, std::int64_t width) {
  if (std::max(height, width) <= max_image_side && height * width <= max_image_pixels) return;
  throw BadItem(fmt::format("it has {} x {} pixels, and the limit is {} in all and {} a side",
                            width, height, max_image_pixels, max_image_side));
}

Tensor load_image(const std::string& path) {
  Tensor colors = colors_of(read_upright(path, Decoding::rgb_bytes).samples);
  if (colors.scalar_type() == at::kInt) colors = (colors + 128).floor_divide_(257).to(at::kByte);
  return colors.size(0) == 1 ? colors.repeat({3, 1, 1}) : colors;
}

Photo load_photo(const std::string& path) {
  Photo photo = read_upright(path, Decoding::as_stored);
  // An editor's eraser leaves the colours in the file.
  if (const Tensor alpha = alpha_of(photo.samples); alpha.numel() > 0)
    colors_of(photo.samples).masked_fill_(alpha == 0, 0);
  return photo;
}

}  // namespace flowrun
