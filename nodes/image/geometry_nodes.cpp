#include <ATen/ATen.h>

#include "nodes/image/node_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class CropImageNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "crop_image",
         .help = "Takes the middle of an image, or a random part, at a fixed size.",
         .inputs = {{"image", "Bytes [channels, height, width]"}},
         .outputs = per_item(
             {{"image", "Bytes of that size"}, {"box", "A random part lay at x0, y0, x1, y1"}}),
         .options = {size_option("The result has this size"),
                     {.name = "crop",
                      .kind = OptionKind::text,
                      .help = "The largest middle part, resized bicubically, or a random one, "
                              "resized bilinearly",
                      .default_value = "center",
                      .choices = {"center", "random"}},
                     RandomBox::area_option("A random part's share of the image", {0.08, 1}),
                     RandomBox::aspect_option()},
         .placement = Placement::data},
        {"area", "aspect"});
  }

  explicit CropImageNode(const NodeSetup& setup)
      : size_(size_from(setup.options)),
        random_(setup.options.text("crop") == "random"),
        random_box_(setup.options) {}

  void run(Call& call) override {
    const Tensor image = image_bytes(call.in("image"));
    if (!random_) {
      call.out("image", center_crop(image, size_).contiguous());
      return;
    }
    const ImageBox box = random_box_(ImageSize::of(image), call.random());
    call.out("image", resized(box.within(image), size_, ResizeFilter::bilinear).contiguous());
    call.out("box", box.tensor());
  }

 private:
  ImageSize size_;
  bool random_;
  RandomBox random_box_;
};

class ResizeImageNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "resize_image",
         .help = "Stretches an image, or a batch of them, to a size.",
         .inputs = {{"image", "[channels, height, width] or a batch, of bytes or other numbers"}},
         .outputs = per_item({{"image", "The result has the input's type"}}),
         .options = {size_option("The result has this size"),
                     {.name = "filter",
                      .kind = OptionKind::text,
                      .help = "The first two are antialiased; nearest suits masks",
                      .default_value = "bilinear",
                      .choices = {"bilinear", "bicubic", "nearest"}}}});
  }

  explicit ResizeImageNode(const NodeSetup& setup) : size_(size_from(setup.options)) {
    if (setup.options.text("filter") == "bicubic") filter_ = ResizeFilter::bicubic;
    if (setup.options.text("filter") == "nearest") filter_ = ResizeFilter::nearest;
  }

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor();
    if (image.dim() != 3 && image.dim() != 4)
      throw InputError("it takes [channels, height, width], or a batch of those");
    call.out("image", resized(image, size_, filter_));
  }

 private:
  ImageSize size_;
  ResizeFilter filter_ = ResizeFilter::bilinear;
};

class FlipImageNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "flip_image",
            .help = "Mirrors all its wires left to right, or none. Each wire becomes an output.",
            .any_inputs = PortSpec{.help = "An image, a mask or another map, with the width last"},
            .outputs = per_item({{"flipped", "Whether it did"}}),
            .outputs_from = Outputs::of_inputs,
            .options = {probability_option(0.5)},
            .placement = Placement::data};
  }

  explicit FlipImageNode(const NodeSetup& setup)
      : probability_(setup.options.number("probability")) {}

  void run(Call& call) override {
    const bool flips = call.random().uniform() < probability_;
    for (const auto& [name, value] : call.inputs())
      call.out(name, flips ? Value(value.tensor().flip(-1)) : value);
    call.out("flipped", flips);
  }

 private:
  double probability_;
};

const Register<CropImageNode> crop_image_type;
const Register<ResizeImageNode> resize_image_type;
const Register<FlipImageNode> flip_image_type;

}  // namespace
}  // namespace flowrun
