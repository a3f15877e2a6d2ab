#include <ATen/ATen.h>
#include <spng.h>

#include <memory>
#include <vector>

#include "nodes/image/decode.h"
#include "nodes/image/png_writer.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

void check_png(int status) {
  if (status == 0) return;
  throw BadItem(status == SPNG_IO_EOF ? "truncated PNG"
                                      : std::string("damaged PNG: ") + spng_strerror(status));
}

std::string color_space_chunks(spng_ctx* png) {
  std::string chunks;
  if (spng_iccp icc{}; spng_get_iccp(png, &icc) == 0)
    chunks += icc_profile_chunk({icc.profile, icc.profile_len});
  if (std::uint8_t intent = 0; spng_get_srgb(png, &intent) == 0)
    chunks += png_chunk("sRGB", std::string(1, static_cast<char>(intent)));
  if (std::uint32_t gamma = 0; spng_get_gama_int(png, &gamma) == 0)
    chunks += png_chunk("gAMA", png_numbers({gamma}));
  if (spng_chrm_int xy{}; spng_get_chrm_int(png, &xy) == 0) {
    chunks += png_chunk("cHRM", png_numbers({xy.white_point_x, xy.white_point_y, xy.red_x, xy.red_y,
                                             xy.green_x, xy.green_y, xy.blue_x, xy.blue_y}));
  }
  std::uint32_t count = 0;
  spng_get_unknown_chunks(png, nullptr, &count);
  std::vector<spng_unknown_chunk> others(count);
  spng_get_unknown_chunks(png, others.data(), &count);
  for (const spng_unknown_chunk& chunk : others) {
    const std::string_view type(reinterpret_cast<const char*>(chunk.type), 4);
    if (type == "cICP" || type == "mDCV" || type == "cLLI")
      chunks += png_chunk(type, {static_cast<const char*>(chunk.data), chunk.length});
  }
  return chunks;
}

}  // namespace

StoredImage decode_png(std::string_view bytes, Decoding decoding) {
  constexpr std::size_t most_metadata_bytes = std::size_t{1} << 28U;
  const bool as_stored = decoding == Decoding::as_stored;
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> owner(spng_ctx_new(0), spng_ctx_free);
  spng_ctx* const png = owner.get();
  spng_ihdr header{};
  check_png(spng_set_png_buffer(png, bytes.data(), bytes.size()));
  spng_set_chunk_limits(png, most_metadata_bytes, most_metadata_bytes);
  spng_set_option(png, SPNG_KEEP_UNKNOWN_CHUNKS, as_stored ? 1 : 0);
  check_png(spng_get_ihdr(png, &header));
  check_image_size(header.height, header.width);

  const bool deep = header.bit_depth == 16;
  const int byte_format = as_stored ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8;
  Tensor pixels = at::empty({header.height, header.width, deep || as_stored ? 4 : 3},
                            deep ? at::kUInt16 : at::kByte);
  check_png(spng_decode_image(png, pixels.data_ptr(), pixels.nbytes(),
                              deep ? SPNG_FMT_RGBA16 : byte_format, SPNG_DECODE_TRNS));
  StoredImage image{{(deep ? pixels.to(at::kInt) : pixels).permute({2, 0, 1})}};
  if (as_stored) {
    spng_trns transparent{};
    const bool has_colors = (header.color_type & SPNG_COLOR_TYPE_TRUECOLOR) != 0;
    const bool has_alpha = (header.color_type & SPNG_COLOR_TYPE_GRAYSCALE_ALPHA) != 0 ||
                           spng_get_trns(png, &transparent) == 0;
    image.photo = {image.photo.samples.slice(0, has_colors ? 0 : 2, has_alpha ? 4 : 3),
                   color_space_chunks(png)};
  }
  // Metadata may follow the pixels, but nothing is lost if the rest is broken.
  for (int round = 0; round < 2; ++round) {
    if (spng_exif exif{}; spng_get_exif(png, &exif) == 0)
      image.orientation = exif_orientation({exif.data, exif.length});
    spng_decode_chunks(png);
  }
  return image;
}

}  // namespace flowrun
