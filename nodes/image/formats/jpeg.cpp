#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <memory>

// clang-format off: it needs <cstdio> first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "nodes/image/decode.h"
#include "nodes/image/png_writer.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// libjpeg leaves a failing call by a long jump, so each call runs within `attempt`.
class JpegReader {
 public:
  JpegReader() {
    decoder_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    decoder_.client_data = this;
    jpeg_create_decompress(&decoder_);
    progress_.progress_monitor = limit_scans;
    decoder_.progress = &progress_;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&decoder_); }

  StoredImage read(std::string_view bytes, Decoding decoding) {
    const bool as_stored = decoding == Decoding::as_stored;
    attempt([&] {
      jpeg_mem_src(&decoder_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&decoder_, JPEG_APP0 + 1, 0xffff);
      if (as_stored) jpeg_save_markers(&decoder_, JPEG_APP0 + 2, 0xffff);
      jpeg_read_header(&decoder_, TRUE);
    });
    check_image_size(decoder_.image_height, decoder_.image_width);
    const bool inks = decoder_.num_components == 4;
    const std::string color_space = profile();
    if (inks && !color_space.empty())
      throw BadItem("a PNG file cannot keep its CMYK colour profile; convert it to RGB");
    const int channels =
        inks || (as_stored && decoder_.num_components == 1) ? decoder_.num_components : 3;
    decoder_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    if (channels == 1) decoder_.out_color_space = JCS_GRAYSCALE;
    Tensor pixels = at::empty({decoder_.image_height, decoder_.image_width, channels}, at::kByte);
    auto* const first = pixels.data_ptr<std::uint8_t>();
    attempt([&] {
      jpeg_start_decompress(&decoder_);
      while (decoder_.output_scanline < decoder_.output_height) {
        JSAMPROW row = first + (decoder_.output_scanline * pixels.stride(0));
        jpeg_read_scanlines(&decoder_, &row, 1);
      }
    });
    // Files store each ink inverted, as the light that it lets through.
    if (inks)
      pixels =
          (pixels.slice(2, 0, 3).to(at::kFloat) * pixels.slice(2, 3) / 255).round().to(at::kByte);
    return {{.samples = pixels.permute({2, 0, 1}), .color_space = color_space, .lossy = true},
            exif_orientation(exif())};
  }

 private:
  /// `work` must own nothing that needs destroying.
  template <class Work>
  void attempt(const Work& work) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): C frames lie between here and the failure.
    if (setjmp(way_out_) != 0)
      throw BadItem((ended_early_ ? "truncated JPEG: " : "damaged JPEG: ") +
                    std::string(message_.data()));
    work();
  }

  [[noreturn]] void leave() {
    std::longjmp(way_out_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  [[noreturn]] static void fail(j_common_ptr common) {
    auto* const reader = static_cast<JpegReader*>(common->client_data);
    common->err->format_message(common, reader->message_.data());
    reader->leave();
  }

  /// Where pixels are lost libjpeg only warns, and fills in grey.
  static void judge_warning(j_common_ptr common, int level) {
    auto* const reader = static_cast<JpegReader*>(common->client_data);
    const int code = level < 0 ? common->err->msg_code : 0;
    reader->ended_early_ = reader->ended_early_ || code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        code == JWRN_ARITH_BAD_CODE || (code == JWRN_JPEG_EOF && reader->may_lack_pixels()))
      fail(common);
  }

  static void limit_scans(j_common_ptr common) {
    constexpr int most_scans = 500;
    auto* const reader = static_cast<JpegReader*>(common->client_data);
    if (reader->decoder_.input_scan_number <= most_scans) return;
    std::ranges::copy("it has more than 500 scans", reader->message_.begin());
    reader->leave();
  }

  /// At an early end. A file that ends between two scans would decode, but blurred or without
  /// colours, and an arithmetic decoder makes up what it lacks without a word.
  [[nodiscard]] bool may_lack_pixels() const {
    if (decoder_.arith_code != 0 || decoder_.comp_info == nullptr) return true;
    for (int component = 0; component < decoder_.num_components; ++component) {
      if (decoder_.comp_info[component].quant_table == nullptr) return true;
      if (decoder_.coef_bits != nullptr &&
          std::ranges::count(decoder_.coef_bits[component], 0) < DCTSIZE2)
        return true;
    }
    return false;
  }

  /// Empty without an ICC profile, or if its markers were not saved.
  std::string profile() {
    JOCTET* data = nullptr;
    unsigned int size = 0;
    attempt([&] { jpeg_read_icc_profile(&decoder_, &data, &size); });
    const std::unique_ptr<JOCTET, void (*)(void*)> owner(data, std::free);
    if (size == 0) return {};
    return icc_profile_chunk({reinterpret_cast<const char*>(data), size});
  }

  [[nodiscard]] std::string exif() const {
    constexpr std::string_view mark("Exif\0\0", 6);
    for (const auto* marker = decoder_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(mark)) return std::string(data.substr(mark.size()));
    }
    return {};
  }

  jpeg_decompress_struct decoder_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf way_out_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool ended_early_ = false;
};

}  // namespace

StoredImage decode_jpeg(std::string_view bytes, Decoding decoding) {
  return JpegReader().read(bytes, decoding);
}

}  // namespace flowrun
