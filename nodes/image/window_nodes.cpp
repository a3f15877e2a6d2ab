#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "nodes/image/decode.h"
#include "nodes/image/holes.h"
#include "nodes/image/node_parts.h"
#include "runtime/registry.h"

// Let a model of one size fill the holes of an image of any size.
namespace flowrun {
namespace {

ImageBox box_from(const Value& value) {
  const Tensor corners = value.tensor().to(at::kCPU, at::kLong).reshape({4});
  const auto corner = [&](std::int64_t index) { return corners[index].item<std::int64_t>(); };
  return {corner(0), corner(1), corner(2), corner(3)};
}

/// True in the holes, or in their parts within the input `box`.
Tensor holes_of(const Call& call, const Tensor& image) {
  const Tensor mask = call.in("mask").tensor();
  if (image.dim() != 4 || image.size(0) != 1 || mask.dim() != 4 ||
      ImageSize::of(mask) != ImageSize::of(image))
    throw InputError("it takes a batch of one image, and a mask of the same size");
  if (call.in("box").absent()) return mask == 0;
  const ImageBox box = box_from(call.in("box"));
  const Tensor holes = at::zeros_like(mask, at::kBool);
  box.within(holes).copy_(box.within(mask) == 0);
  return holes;
}

/// A photo's colours from 0 to 255, on grey where it is transparent.
Tensor shown_colors(const Tensor& samples) {
  const double white = white_of(samples);
  Tensor colors = colors_of(samples).to(at::kFloat) * (255 / white);
  if (const Tensor alpha = alpha_of(samples); alpha.numel() > 0)
    colors = 127.5 + ((colors - 127.5) * (alpha / white));
  return colors;
}

/// Colours from 0 to 255 as opaque samples with the channels and the depth of a photo.
Tensor samples_like(const Tensor& photo, Tensor colors) {
  if (colors.size(1) == 3 && colors_of(photo).size(1) == 1) {
    const std::vector<Tensor> rgb = colors.split(1, 1);
    colors = (0.299 * rgb[0]) + (0.587 * rgb[1]) + (0.114 * rgb[2]);
  }
  const double white = white_of(photo);
  const Tensor samples = (colors * (white / 255)).round().clamp(0, white).to(photo.dtype());
  return at::cat({samples, at::full_like(alpha_of(photo), white)}, 1);
}

class HoleWindowNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "hole_window",
         .help = "Cuts out a hole with its surroundings, at a model's size. Skipped if there is no "
                 "hole.",
         .inputs = {{"image", "A batch of one, from `load_image` or `load_photo`"},
                    {"mask", "[1, 1, height, width]: 0 in the holes"},
                    {.name = "box",
                     .help =
                         "Only the holes within x0, y0, x1, y1 count; the others are only hidden",
                     .optional = true}},
         .outputs = per_item(
             {{"image", "The window, from 0 to 255, and 0 in all holes"},
              {"mask", "0 wherever any hole has touched the window's pixel, and 1 elsewhere"},
              {"window", "Where it lies: x0, y0, x1, y1"},
              {"holes", "[1, 1, height, width]: true in the holes that count"}}),
         .options = {size_option("The model works on a window of this size"),
                     {"context", OptionKind::number,
                      "The window's side over the hole's, where the image allows", 2,
                      between(1, 100)},
                     {"rgb", OptionKind::flag, "Gives a grey image three channels too", false}},
         .placement = Placement::step});
  }

  explicit HoleWindowNode(const NodeSetup& setup)
      : size_(size_from(setup.options)),
        context_(setup.options.number("context")),
        channels_(setup.options.flag("rgb") ? 3 : -1) {}

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor();
    const Tensor holes = holes_of(call, image);
    if (!holes.any().item<bool>()) {
      call.skip();
      return;
    }
    const ImageBox window = window_around(holes);
    const auto at_size = [&](const Tensor& map) {
      return resized(map.to(at::kFloat), size_, ResizeFilter::bilinear);
    };
    const Tensor hidden = window.within(call.in("mask").tensor()) == 0;
    const Tensor colors = at_size(shown_colors(window.within(image)).masked_fill(hidden, 0));
    call.out("image", colors.expand({-1, channels_, -1, -1}));
    call.out("mask", (at_size(hidden) == 0).to(at::kFloat));
    call.out("window", window.tensor());
    call.out("holes", holes);
  }

 private:
  [[nodiscard]] ImageBox window_around(const Tensor& holes) const {
    const ImageBox bounds = bounding_box(holes);
    const std::pair rows(bounds.y0, bounds.y1);
    const std::pair columns(bounds.x0, bounds.x1);
    const auto share = [](const auto& extent, std::int64_t side) {
      return static_cast<double>(extent.second - extent.first) / static_cast<double>(side);
    };
    const double zoom =
        std::max(1.0, context_ * std::max(share(rows, size_.height), share(columns, size_.width)));
    const auto place = [&](const auto& extent, std::int64_t model_side, std::int64_t image_side) {
      const auto side = std::min<std::int64_t>(
          image_side, std::llround(std::ceil(zoom * static_cast<double>(model_side))));
      const auto first =
          std::clamp<std::int64_t>((extent.first + extent.second - side) / 2, 0, image_side - side);
      return std::pair(first, first + side);
    };
    const auto [y0, y1] = place(rows, size_.height, holes.size(2));
    const auto [x0, x1] = place(columns, size_.width, holes.size(3));
    return {x0, y0, x1, y1};
  }

  ImageSize size_;
  double context_;
  std::int64_t channels_;  ///< -1 for the image's own.
};

class PasteWindowNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "paste_window",
        .help =
            "Puts a filled window back into the holes of its image, and changes no other pixel.",
        .inputs = {{"image", "It is what `hole_window` took"},
                   {"filled", "The window, from 0 to 255"},
                   {"window", "It is what `hole_window` yields under this name"},
                   {"holes", "It is what `hole_window` yields under this name"}},
        .outputs = per_item(
            {{"image", "The result is an image of the input's kind, and opaque in the holes"}}),
        .placement = Placement::step};
  }

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor().clone();
    const ImageBox window = box_from(call.in("window"));
    const Tensor filled = resized(call.in("filled").tensor(), window.size(), ResizeFilter::bicubic);
    if (!filled.isfinite().all().item<bool>())
      throw std::runtime_error("the filling is not finite; the model is broken");
    const Tensor part = window.within(image);
    part.copy_(
        at::where(window.within(call.in("holes").tensor()), samples_like(part, filled), part));
    call.out("image", image);
  }
};

const Register<HoleWindowNode> hole_window_type;
const Register<PasteWindowNode> paste_window_type;

}  // namespace
}  // namespace flowrun
