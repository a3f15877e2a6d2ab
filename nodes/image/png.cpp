#include <ATen/ATen.h>
#include <png.h>

#include <span>
#include <vector>

#include "nodes/image/decode.h"
#include "nodes/image/png_writer.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// libpng leaves a failing call by a long jump, so each call runs within `attempt`.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        decoder_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                        [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(decoder_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(decoder_, this, take_bytes);
    png_set_user_limits(decoder_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&decoder_, &info_, nullptr); }

  StoredImage read(Decoding decoding) {
    const bool as_stored = decoding == Decoding::as_stored;
    const bool has_header = attempt([&] {
      if (as_stored) keep_color_space();
      png_read_info(decoder_, info_);
    });
    if (!has_header) throw BadItem(message_);
    const std::int64_t height = png_get_image_height(decoder_, info_);
    const std::int64_t width = png_get_image_width(decoder_, info_);
    check_image_size(height, width);
    const std::string color_space = kept_chunks();
    const bool has_layout = attempt([&] {
      png_set_expand(decoder_);
      if (!as_stored) {
        png_set_scale_16(decoder_);
        png_set_strip_alpha(decoder_);
        png_set_gray_to_rgb(decoder_);
      }
      png_set_interlace_handling(decoder_);
      png_read_update_info(decoder_, info_);
    });
    if (!has_layout) throw BadItem(message_);
    const Tensor bytes = at::empty(
        {height, width, png_get_channels(decoder_, info_), png_get_bit_depth(decoder_, info_) / 8},
        at::kByte);
    std::vector<png_bytep> rows;
    for (std::int64_t row = 0; row < height; ++row)
      rows.push_back(bytes.data_ptr<std::uint8_t>() + (row * bytes.stride(0)));
    if (!attempt([&] { png_read_image(decoder_, rows.data()); })) throw BadItem(message_);
    Tensor pixels = bytes.select(3, 0);
    if (bytes.size(3) == 2) pixels = (pixels.to(at::kInt) * 256) + bytes.select(3, 1);
    // Metadata may follow the pixels, but nothing is lost if the rest is broken.
    attempt([&] { png_read_end(decoder_, info_); });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(decoder_, info_, &size, &exif);
    return {{pixels.permute({2, 0, 1}), color_space}, std::string(exif, exif + size)};
  }

 private:
  /// Has libpng hand these chunks over as they are.
  void keep_color_space() {
    constexpr std::string_view types("iCCP\0sRGB\0gAMA\0cHRM\0cICP\0mDCV\0cLLI\0", 35);
    png_set_keep_unknown_chunks(decoder_, PNG_HANDLE_CHUNK_ALWAYS,
                                reinterpret_cast<png_const_bytep>(types.data()), types.size() / 5);
  }

  [[nodiscard]] std::string kept_chunks() const {
    png_unknown_chunkp first = nullptr;
    const int count = png_get_unknown_chunks(decoder_, info_, &first);
    std::string chunks;
    for (const png_unknown_chunk& chunk : std::span(first, count)) {
      chunks += png_chunk({reinterpret_cast<const char*>(chunk.name), 4},
                          {reinterpret_cast<const char*>(chunk.data), chunk.size});
    }
    return chunks;
  }

  /// `work` must own nothing that needs destroying.
  template <class Work>
  bool attempt(const Work& work) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): C frames lie between here and the failure.
    if (setjmp(png_jmpbuf(decoder_)) != 0) return false;
    work();
    return true;
  }

  static void fail(png_structp decoder, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(decoder))
        ->message_.assign("damaged PNG: ")
        .append(message);
    png_longjmp(decoder, 1);
  }

  static void take_bytes(png_structp decoder, png_bytep target, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(decoder))->unread_;
    if (unread.size() < count) png_error(decoder, "truncated");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), count));
  }

  std::string_view unread_;
  std::string message_;
  png_structp decoder_;
  png_infop info_;
};

}  // namespace

StoredImage decode_png(std::string_view bytes, Decoding decoding) {
  return PngReader(bytes).read(decoding);
}

}  // namespace flowrun
