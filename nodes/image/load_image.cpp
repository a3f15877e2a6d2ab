#include "nodes/image/color.h"
#include "nodes/image/decode.h"
#include "nodes/io/item_file.h"
#include "nodes/io/names.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LoadImageNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "load_image",
        .help =
            "Decodes a JPEG, PNG, WebP, TIFF or BMP file, upright and without its alpha channel.",
        .inputs = {ItemFile::input()},
        .outputs = per_item({{"image", "Bytes [channels, height, width]"}}),
        .options = {{"gray", OptionKind::flag, "One channel instead of red, green and blue", false},
                    ItemFile::suffix_option("mask.png"),
                    ItemFile::folder_option()},
        .placement = Placement::data,
        .reads_files = true};
  }

  explicit LoadImageNode(const NodeSetup& setup)
      : file_of_(setup, image_extensions()), gray_(setup.options.flag("gray")) {}

  void run(Call& call) override {
    read_for_item(call, file_of_(call.in("path").text()), [&](const std::string& path) {
      const Tensor image = load_image(path);
      call.out("image", gray_ ? luminance(image) : image);
    });
  }

 private:
  ItemFile file_of_;
  bool gray_;
};

class LoadPhotoNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "load_photo",
            .help =
                "Decodes an image file that is to be written again: upright, and with its "
                "own channels, depth and colour space.",
            .inputs = {{"path", "The file"}},
            .outputs = per_item({{"image", "[1 to 4, height, width]: bytes, or int32 for 16 bits"},
                                 {"color_space", "It is meant for `write_image`"}}),
            .placement = Placement::data,
            .reads_files = true};
  }

  void run(Call& call) override {
    read_for_item(call, call.in("path").text(), [&](const std::string& path) {
      const Photo photo = load_photo(path);
      call.out("image", photo.samples);
      call.out("color_space", photo.color_space);
    });
  }
};

const Register<LoadImageNode> load_image_type;
const Register<LoadPhotoNode> load_photo_type;

}  // namespace
}  // namespace flowrun
