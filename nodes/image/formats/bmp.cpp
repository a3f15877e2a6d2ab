#include <ATen/ATen.h>
#include <stb/stb_image.h>

#include <algorithm>
#include <cstdlib>

#include "nodes/image/decode.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// The library takes zeros for what a file lacks, so the end is watched here.
struct BmpBytes {
  std::string_view unread;
  bool ran_out = false;
};

stbi_io_callbacks bmp_io() {
  return {.read =
              [](void* file, char* target, int count) {
                BmpBytes& bytes = *static_cast<BmpBytes*>(file);
                bytes.ran_out = bytes.ran_out || bytes.unread.empty();
                const std::size_t got = bytes.unread.copy(target, count);
                bytes.unread.remove_prefix(got);
                return static_cast<int>(got);
              },
          .skip =
              [](void* file, int count) {
                std::string_view& unread = static_cast<BmpBytes*>(file)->unread;
                unread.remove_prefix(std::min<std::size_t>(count, unread.size()));
              },
          .eof = [](void* file) { return static_cast<BmpBytes*>(file)->unread.empty() ? 1 : 0; }};
}

}  // namespace

StoredImage decode_bmp(std::string_view bytes, Decoding /*decoding*/) {
  const stbi_io_callbacks io = bmp_io();
  int width = 0;
  int height = 0;
  int channels = 0;
  BmpBytes file{bytes};
  if (stbi_info_from_callbacks(&io, &file, &width, &height, &channels) == 0)
    throw BadItem("a damaged or compressed BMP; save it without RLE, or as PNG");
  // Rows that are stored from the top have a negative height.
  check_image_size(std::abs(std::int64_t{height}), std::abs(std::int64_t{width}));
  file = {bytes};
  stbi_uc* const pixels = stbi_load_from_callbacks(&io, &file, &width, &height, &channels, 0);
  if (pixels == nullptr) throw BadItem(std::string("damaged BMP: ") + stbi_failure_reason());
  const Tensor owned = at::from_blob(pixels, {height, width, channels}, stbi_image_free, at::kByte);
  if (file.ran_out || owned.numel() == 0) throw BadItem("truncated BMP");
  return {{owned.permute({2, 0, 1})}};
}

}  // namespace flowrun
