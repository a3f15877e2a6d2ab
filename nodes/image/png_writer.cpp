#include "nodes/image/png_writer.h"

#include <ATen/ATen.h>
#include <endian.h>
#include <spng.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <memory>
#include <new>
#include <stdexcept>

namespace flowrun {

std::string encode_pixels(const Tensor& pixels, std::span<const std::uint8_t> palette) {
  const Tensor bytes = (pixels.scalar_type() == at::kByte
                            ? pixels.unsqueeze(3)
                            : at::stack({pixels.floor_divide(256), pixels.remainder(256)}, 3))
                           .to(at::kByte)
                           .contiguous();
  constexpr std::array<std::uint8_t, 4> types = {
      SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA, SPNG_COLOR_TYPE_TRUECOLOR,
      SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
  spng_ihdr header{.width = static_cast<std::uint32_t>(bytes.size(1)),
                   .height = static_cast<std::uint32_t>(bytes.size(0)),
                   .bit_depth = static_cast<std::uint8_t>(8 * bytes.size(3)),
                   .color_type = types.at(bytes.size(2) - 1)};
  spng_plte colors{};
  for (; !palette.empty(); palette = palette.subspan(3))
    colors.entries[colors.n_entries++] = {palette[0], palette[1], palette[2]};
  if (colors.n_entries > 0) header.color_type = SPNG_COLOR_TYPE_INDEXED;
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> png(spng_ctx_new(SPNG_CTX_ENCODER),
                                                                spng_ctx_free);
  std::string file;
  const auto append = [](spng_ctx*, void* text, void* data, std::size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
    return 0;
  };
  if (spng_set_png_stream(png.get(), append, &file) != 0 ||
      spng_set_ihdr(png.get(), &header) != 0 ||
      (colors.n_entries > 0 && spng_set_plte(png.get(), &colors) != 0) ||
      spng_encode_image(png.get(), bytes.const_data_ptr(), bytes.nbytes(), SPNG_FMT_RAW,
                        SPNG_ENCODE_FINALIZE) != 0)
    throw std::runtime_error("cannot encode a PNG");
  return file;
}

std::string encode_photo(const Photo& photo) {
  constexpr std::size_t end_of_header = 33;
  return encode_pixels(photo.samples.cpu().permute({1, 2, 0}))
      .insert(end_of_header, photo.color_space);
}

std::string png_numbers(std::initializer_list<std::uint32_t> numbers) {
  std::string bytes;
  for (const std::uint32_t number : numbers)
    bytes.append(std::bit_cast<std::array<char, 4>>(htobe32(number)).data(), 4);
  return bytes;
}

std::string png_chunk(std::string_view type, std::string_view data) {
  const std::string body = std::string(type).append(data);
  const auto check = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return png_numbers({static_cast<std::uint32_t>(data.size())}) + body +
         png_numbers({static_cast<std::uint32_t>(check)});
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
