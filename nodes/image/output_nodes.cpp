#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/image/node_parts.h"
#include "nodes/image/pictures.h"
#include "nodes/image/png_writer.h"
#include "nodes/output/output_target.h"
#include "runtime/files.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

OptionSpec levels_option() {
  return span_option("range", "Black and white, unless the images are bytes", {-1, 1}, {});
}

/// Bytes [batch, 1 or 3, height, width].
Tensor batch_as_bytes(const NamedValue& input, const Span& range) {
  Tensor images = input.value.tensor().detach();
  if (images.dim() != 4 || (images.size(1) != 1 && images.size(1) != 3) || images.numel() == 0) {
    throw InputError(fmt::format("'{}' must be [batch, 1 or 3, height, width], but is {}",
                                 input.name, input.value.describe()));
  }
  if (images.scalar_type() == at::kByte) return images;
  return (((images - range[0]) / (range[1] - range[0])).nan_to_num().clamp(0, 1) * 255)
      .round()
      .to(at::kByte);
}

class ImageGridNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "image_grid",
         .help = "Shows a row for each wire and a column for each item, in TensorBoard, the report "
                 "and images/ in the run folder.",
         .any_inputs = PortSpec{.help = "[batch, 1 or 3, height, width]",
                                .optional = true,
                                .gradient = Gradient::stops},
         .options = {{"items", OptionKind::integer, "How many items of the batch to show", 8,
                      between(1, 64)},
                     levels_option()},
         .placement = Placement::step,
         .effects = {Effect::writes, Effect::observes}},
        {"range"});
  }

  explicit ImageGridNode(const NodeSetup& setup)
      : files_(&setup.files),
        reporter_(&setup.reporter),
        tag_(setup.flow.name + "/" + setup.node.name),
        items_(setup.options.integer("items")),
        range_(span_from(setup.options, "range")) {}

  void run(Call& call) override {
    constexpr std::int64_t gap = 2;
    constexpr std::int64_t least_side = 96;
    std::vector<Tensor> rows;
    ImageSize size;
    for (const NamedValue& input : call.inputs()) {
      if (input.value.absent()) continue;
      const Tensor images =
          batch_as_bytes(input, range_).slice(0, 0, items_).expand({-1, 3, -1, -1});
      if (rows.empty()) {
        const std::int64_t zoom =
            std::max<std::int64_t>(1, least_side / std::max(images.size(2), images.size(3)));
        size = {zoom * images.size(2), zoom * images.size(3)};
      }
      const Tensor framed =
          at::constant_pad_nd(resized(images, size, ResizeFilter::nearest), {0, gap, 0, gap}, 255);
      rows.push_back(framed.permute({1, 2, 0, 3}).flatten(2));
    }
    if (rows.empty()) return;
    const std::filesystem::path file = file_of_step();
    files_->note_output(file);
    call.write([this, file, step = reporter_->run_step(), grid = at::cat(rows, 1)] {
      const Picture picture{encode_png(grid), grid.size(2), grid.size(1)};
      create_directories(file.parent_path());
      replace_file(file, picture.png);
      reporter_->show(step, tag_ + "/grid", [&] { return Summary::Content(picture); });
    });
  }

 private:
  [[nodiscard]] std::filesystem::path file_of_step() const {
    std::string name = tag_;
    std::ranges::replace(name, '/', '-');
    return files_->folder() / "images" / fmt::format("{}-{:08}.png", name, reporter_->run_step());
  }

  RunFiles* files_;
  Reporter* reporter_;
  std::string tag_;
  std::int64_t items_;
  Span range_;
};

class WriteImageNode : public Node {
 public:
  static NodeSpec spec() {
    std::vector<OptionSpec> options = OutputTarget::options({"png"});
    options.push_back(levels_option());
    return with_image_checks(
        {.type = "write_image",
         .help = "Writes each item as a PNG file.",
         .inputs = {{.name = "image",
                     .help = "[batch, 1 or 3, height, width]",
                     .gradient = Gradient::stops},
                    {.name = "name",
                     .help = "Each item's relative file name; the extension is replaced",
                     .gradient = Gradient::stops},
                    {.name = "color_space",
                     .help = "From `load_photo`; the images are then of the kind that it yields",
                     .optional = true,
                     .gradient = Gradient::stops}},
         .options = std::move(options),
         .placement = Placement::step,
         .effects = {Effect::writes, Effect::observes}},
        {"range"});
  }

  explicit WriteImageNode(const NodeSetup& setup)
      : files_(&setup.files), target_(setup), range_(span_from(setup.options, "range")) {}

  void run(Call& call) override {
    const Value& spaces = call.in("color_space");
    const Tensor images = spaces.absent() ? batch_as_bytes({"image", call.in("image")}, range_)
                                          : photo_batch(call.in("image"));
    const Value& wired = call.in("name");
    const Value::List names = wired.is_list() ? wired.list() : Value::List{wired};
    if (std::ssize(names) != images.size(0))
      throw InputError(fmt::format("it got {} names for {} images", names.size(), images.size(0)));
    files_->note_output(target_.path());
    call.write([target = target_, images, names, spaces] {
      for (std::int64_t item = 0; item < images.size(0); ++item) {
        target.write(names[item].text(),
                     spaces.absent() ? encode_png(images[item])
                                     : encode_photo({images[item], spaces.list().at(item).text()}));
      }
    });
  }

 private:
  static Tensor photo_batch(const Value& value) {
    Tensor images = value.tensor();
    if (images.dim() == 4 && images.size(1) <= 4 && images.numel() > 0 &&
        (images.scalar_type() == at::kByte || images.scalar_type() == at::kInt))
      return images;
    throw InputError("with `color_space` it takes a batch of what `load_photo` yields, but got " +
                     value.describe());
  }

  RunFiles* files_;
  OutputTarget target_;
  Span range_;
};

const Register<ImageGridNode> image_grid_type;
const Register<WriteImageNode> write_image_type;

}  // namespace
}  // namespace flowrun
