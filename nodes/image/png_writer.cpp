#include "nodes/image/png_writer.h"

#include <ATen/ATen.h>
#include <png.h>
#include <zlib.h>

#include <array>
#include <new>
#include <stdexcept>

namespace flowrun {
namespace {

/// libpng leaves a failing call by a long jump, so this owns nothing that needs destroying.
/// `bytes` is [height, width, channels, bytes of a sample].
bool write_png(png_structp encoder, png_infop info, const Tensor& bytes) {
  static constexpr std::array<int, 4> types = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                               PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): C frames lie between here and the failure.
  if (setjmp(png_jmpbuf(encoder)) != 0) return false;
  png_set_IHDR(encoder, info, bytes.size(1), bytes.size(0), static_cast<int>(8 * bytes.size(3)),
               types.at(bytes.size(2) - 1), PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(encoder, info);
  for (std::int64_t row = 0; row < bytes.size(0); ++row)
    png_write_row(encoder, bytes.data_ptr<std::uint8_t>() + (row * bytes.stride(0)));
  png_write_end(encoder, nullptr);
  return true;
}

}  // namespace

std::string encode_photo(const Photo& photo) {
  const Tensor pixels = photo.samples.cpu().permute({1, 2, 0});
  const Tensor bytes = (pixels.scalar_type() == at::kByte
                            ? pixels.unsqueeze(3)
                            : at::stack({pixels.floor_divide(256), pixels.remainder(256)}, 3))
                           .to(at::kByte)
                           .contiguous();
  std::string file;
  const auto append = [](png_structp encoder, png_bytep data, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(encoder))->append(data, data + size);
  };
  png_structp encoder = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(encoder);
  png_set_write_fn(encoder, &file, append, [](png_structp) {});
  const bool written = info != nullptr && write_png(encoder, info, bytes);
  png_destroy_write_struct(&encoder, &info);
  if (!written) throw std::runtime_error("cannot encode a PNG");
  constexpr std::size_t end_of_header = 33;
  return file.insert(end_of_header, photo.color_space);
}

std::string png_chunk(std::string_view type, std::string_view data) {
  std::string chunk = std::string(4, '\0').append(type).append(data).append(4, '\0');
  auto* const bytes = reinterpret_cast<png_bytep>(chunk.data());
  png_save_uint_32(bytes, data.size());
  png_save_uint_32(bytes + chunk.size() - 4, crc32_z(0, bytes + 4, chunk.size() - 8));
  return chunk;
}

std::string icc_profile_chunk(std::string_view profile) {
  uLongf size = compressBound(profile.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(profile.data()), profile.size()) != Z_OK)
    throw std::bad_alloc();
  packed.resize(size);
  // The profile's name ends in a zero, and another says that zlib's format follows.
  return png_chunk("iCCP", std::string("ICC profile\0\0", 13) + packed);
}

}  // namespace flowrun
