#include <ATen/ATen.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "nodes/image/decode.h"
#include "nodes/image/png_writer.h"
#include "runtime/node.h"

namespace flowrun {

StoredImage decode_webp(std::string_view bytes, Decoding decoding) {
  const WebPData file{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
    throw BadItem("truncated or damaged WebP");
  if (features.has_animation != 0) throw BadItem("it is an animated WebP; save its frames apart");
  check_image_size(features.height, features.width);
  const bool has_alpha = features.has_alpha != 0 && decoding == Decoding::as_stored;
  const Tensor pixels = at::empty({features.height, features.width, has_alpha ? 4 : 3}, at::kByte);
  const auto decode = has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(file.bytes, file.size, pixels.data_ptr<std::uint8_t>(), pixels.nbytes(),
             static_cast<int>(pixels.stride(0))) == nullptr)
    throw BadItem("truncated or damaged WebP");

  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&file),
                                                                        WebPDemuxDelete);
  const auto chunk = [&](const char* type) -> std::string_view {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(chunks.get(), type, 1, &found) == 0) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  };
  constexpr int lossless = 2;
  StoredImage image{{.samples = pixels.permute({2, 0, 1}), .lossy = features.format != lossless},
                    exif_orientation(chunk("EXIF"))};
  if (decoding == Decoding::as_stored && !chunk("ICCP").empty())
    image.photo.color_space = icc_profile_chunk(chunk("ICCP"));
  return image;
}

}  // namespace flowrun
