#include <ATen/ATen.h>
#include <png.h>

#include <vector>

#include "nodes/image/decode.h"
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

  StoredImage read() {
    if (!attempt([&] { png_read_info(decoder_, info_); })) throw BadItem(message_);
    const std::int64_t height = png_get_image_height(decoder_, info_);
    const std::int64_t width = png_get_image_width(decoder_, info_);
    check_image_size(height, width);
    const Tensor pixels = at::empty({height, width, 3}, at::kByte);
    std::vector<png_bytep> rows;
    for (std::int64_t row = 0; row < height; ++row)
      rows.push_back(pixels.data_ptr<std::uint8_t>() + (row * width * 3));
    const bool whole = attempt([&] {
      png_set_expand(decoder_);
      png_set_scale_16(decoder_);
      png_set_strip_alpha(decoder_);
      png_set_gray_to_rgb(decoder_);
      png_set_interlace_handling(decoder_);
      png_read_update_info(decoder_, info_);
      png_read_image(decoder_, rows.data());
    });
    if (!whole) throw BadItem(message_);
    // Metadata may follow the pixels, but nothing is lost if the rest is broken.
    attempt([&] { png_read_end(decoder_, info_); });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(decoder_, info_, &size, &exif);
    return {pixels, std::string(exif, exif + size)};
  }

 private:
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

StoredImage decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

}  // namespace flowrun
