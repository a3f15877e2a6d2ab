#include <ATen/ATen.h>
#include <sys/mman.h>
#include <tiffio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <new>

#include "nodes/image/decode.h"
#include "nodes/image/png_writer.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// Reads a file's first page.
class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), most_block_bytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, &warning_);
    const int file = ::memfd_create("flowrun", MFD_CLOEXEC);
    const bool copied = ::pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes);
    if (copied) tiff_.reset(TIFFFdOpenExt(file, "the file", "r", options.get()));
    if (!tiff_) ::close(file);
    if (!copied) throw std::bad_alloc();
    check(tiff_ != nullptr);
  }

  StoredImage read() {
    const auto width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    check_image_size(height, width);
    const int model = field(TIFFTAG_PHOTOMETRIC);
    const int bits = field(TIFFTAG_BITSPERSAMPLE);
    const bool is_plain = (model == PHOTOMETRIC_MINISBLACK || model == PHOTOMETRIC_RGB) &&
                          (bits == 8 || bits == 16) &&
                          field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT;
    const int compression = field(TIFFTAG_COMPRESSION);
    StoredImage image{
        {.samples = is_plain ? with_plain_alpha(stored_samples(height, width),
                                                model == PHOTOMETRIC_RGB ? 3 : 1)
                             : converted_to_rgb(height, width),
         .lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG},
        field(TIFFTAG_ORIENTATION)};
    std::uint32_t size = 0;
    const char* profile = nullptr;
    if ((is_plain || model == PHOTOMETRIC_YCBCR || model == PHOTOMETRIC_PALETTE) &&
        TIFFGetField(tiff_.get(), TIFFTAG_ICCPROFILE, &size, &profile) != 0)
      image.photo.color_space = icc_profile_chunk({profile, size});
    return image;
  }

 private:
  static constexpr std::int64_t most_block_bytes = std::int64_t{1} << 30U;
  using Message = std::array<char, 1024>;

  static int keep_message(TIFF* /*tiff*/, void* message, const char* /*module*/, const char* format,
                          va_list values) {
    std::vsnprintf(static_cast<Message*>(message)->data(), sizeof(Message), format, values);
    return 1;
  }

  void check(bool succeeded) const {
    if (!succeeded) throw BadItem(std::string("truncated or damaged TIFF: ") + error_.data());
  }

  template <class Number = std::uint16_t>
  [[nodiscard]] Number field(std::uint32_t tag) const {
    Number number = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &number);
    return number;
  }

  /// The library's own conversion would cut 16 bits to 8, and so lose a mask of small numbers.
  Tensor stored_samples(std::int64_t height, std::int64_t width) {
    constexpr std::int64_t most_samples = 8;
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const std::int64_t samples = field(TIFFTAG_SAMPLESPERPIXEL);
    const std::int64_t rows =
        tiled ? field<std::uint32_t>(TIFFTAG_TILELENGTH)
              : std::min<std::int64_t>(height, field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP));
    const std::int64_t columns = tiled ? field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
    if (samples > most_samples) throw BadItem("a TIFF with more than 8 channels");
    check(rows > 0 && columns > 0);
    check_image_size(rows, columns);
    const std::int64_t together = field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG ? samples : 1;
    const bool deep = field(TIFFTAG_BITSPERSAMPLE) == 16;
    const Tensor block = at::empty({rows, columns, together}, deep ? at::kUInt16 : at::kByte);
    const Tensor pixels = at::empty({height, width, samples}, deep ? at::kInt : at::kByte);
    const auto read_block = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    std::uint32_t number = 0;
    for (std::int64_t plane = 0; plane < samples; plane += together) {
      for (std::int64_t top = 0; top < height; top += rows) {
        for (std::int64_t left = 0; left < width; left += columns) {
          const Tensor part = pixels.slice(0, top, top + rows)
                                  .slice(1, left, left + columns)
                                  .slice(2, plane, plane + together);
          const Tensor needed = block.slice(0, 0, part.size(0));
          const auto size = static_cast<tmsize_t>(needed.nbytes());
          check(read_block(tiff_.get(), number++, block.data_ptr(), size) == size);
          part.copy_(needed.slice(1, 0, part.size(1)));
        }
      }
    }
    return pixels.permute({2, 0, 1});
  }

  /// Only the colours and a declared alpha channel, by which they are then not multiplied.
  [[nodiscard]] Tensor with_plain_alpha(const Tensor& samples, std::int64_t colors) const {
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    check(samples.size(0) >= colors);
    const int kind = count > 0 ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
    Tensor kept = samples.slice(0, 0, colors + (kind == EXTRASAMPLE_UNSPECIFIED ? 0 : 1));
    if (kind == EXTRASAMPLE_ASSOCALPHA && kept.size(0) > colors) {
      const double white = white_of(kept);
      colors_of(kept).copy_(
          (colors_of(kept) * white / alpha_of(kept).clamp_min(1)).round().clamp_max(white));
    }
    return kept;
  }

  Tensor converted_to_rgb(std::uint32_t height, std::uint32_t width) {
    if (TIFFRGBAImageOK(tiff_.get(), error_.data()) == 0 ||
        field(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT)
      throw BadItem("a TIFF whose samples are of an unsupported kind; save it with 8 or 16 bits");
    const Tensor pixels = at::zeros({height, width, 4}, at::kByte);
    check(TIFFReadRGBAImageOriented(tiff_.get(), width, height,
                                    static_cast<std::uint32_t*>(pixels.data_ptr()),
                                    field(TIFFTAG_ORIENTATION), 1) != 0);
    return pixels.permute({2, 0, 1}).slice(0, 0, 3);
  }

  Message error_ = {};
  Message warning_ = {};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

StoredImage decode_tiff(std::string_view bytes, Decoding /*decoding*/) {
  return TiffReader(bytes).read();
}

}  // namespace flowrun
