#include <fmt/format.h>

#include <filesystem>

#include "core/text.h"
#include "nodes/data/names.h"
#include "nodes/data/shards.h"
#include "nodes/image/color.h"
#include "nodes/image/decode.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LoadImageNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "load_image",
        .help = "Decodes a JPEG or PNG file, upright and without its alpha channel.",
        .inputs = {{"path",
                    "The file; with `folder`, a relative name whose extension is replaced"}},
        .outputs = {{"image", "Bytes [channels, height, width]"}},
        .options = {{"gray", OptionKind::flag, "One channel instead of red, green and blue", false},
                    {.name = "suffix",
                     .kind = OptionKind::text,
                     .help = R"(Reads this file of the same sample instead, such as "mask.png")",
                     .optional = true},
                    {.name = "folder",
                     .kind = OptionKind::path,
                     .help = "Has a file for each item, under the item's name",
                     .optional = true,
                     .harmless = true}},
        .placement = Placement::data};
  }

  explicit LoadImageNode(const NodeSetup& setup) : options_(&setup.options) {
    if (options_->has("folder") && !std::filesystem::is_directory(options_->text("folder")))
      throw InputError(fmt::format("'{}' is no folder", printable(options_->text("folder"))));
  }

  void run(Call& call) override {
    const Tensor image = load_image(file_of(call.in("path").text()));
    call.out("image", options_->flag("gray") ? luminance(image) : image);
  }

 private:
  [[nodiscard]] std::string file_of(const std::string& given) const {
    if (options_->has("suffix")) return sibling_file(given, options_->text("suffix"));
    if (!options_->has("folder")) return given;
    const std::string stem =
        fmt::format("{}/{}.", options_->text("folder"), without_extension(given));
    for (const char* extension : {"png", "PNG", "jpg", "JPG", "jpeg", "JPEG"}) {
      if (std::filesystem::exists(stem + extension)) return stem + extension;
    }
    throw BadItem(fmt::format("it has no {}png or .jpg", printable(stem)));
  }

  const Options* options_;
};

const Register<LoadImageNode> load_image_type;

}  // namespace
}  // namespace flowrun
