#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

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

/// From the first to past the last line that has a hole.
std::pair<std::int64_t, std::int64_t> extent_of(const Tensor& lines) {
  const Tensor places = lines.flatten().nonzero();
  return {places.min().item<std::int64_t>(), places.max().item<std::int64_t>() + 1};
}

class HoleWindowNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "hole_window",
         .help = "Cuts out a hole with its surroundings, at a model's size. Skipped if there is no "
                 "hole.",
         .inputs = {{"image", "Bytes [1, channels, height, width]"},
                    {"mask", "[1, 1, height, width]: 0 in the holes"},
                    {.name = "box",
                     .help = "Only the holes within x0, y0, x1, y1 count",
                     .optional = true}},
         .outputs = {{"image", "The window, from 0 to 255"},
                     {"mask", "0 wherever a hole has touched the window's pixel, and 1 elsewhere"},
                     {"window", "Where it lies: x0, y0, x1, y1"},
                     {"holes", "[1, 1, height, width]: true in the holes that count"}},
         .options = {size_option("Of the window"),
                     {"context", OptionKind::number,
                      "The window's side over the hole's, where the image allows", 2,
                      between(1, 100)}},
         .placement = Placement::step});
  }

  explicit HoleWindowNode(const NodeSetup& setup)
      : size_(size_from(setup.options)), context_(setup.options.number("context")) {}

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor();
    const Tensor holes = holes_of(call, image);
    if (!holes.any().item<bool>()) {
      call.skip();
      return;
    }
    const ImageBox window = window_around(holes);
    const auto at_size = [&](const Tensor& map) {
      return resized(window.within(map).to(at::kFloat), size_, ResizeFilter::bilinear);
    };
    call.out("image", at_size(image));
    call.out("mask", (at_size(holes) == 0).to(at::kFloat));
    call.out("window", window.tensor());
    call.out("holes", holes);
  }

 private:
  [[nodiscard]] ImageBox window_around(const Tensor& holes) const {
    const auto rows = extent_of(holes.any(3));
    const auto columns = extent_of(holes.any(2));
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
};

class PasteWindowNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "paste_window",
        .help =
            "Puts a filled window back into the holes of its image, and changes no other pixel.",
        .inputs = {{"image", "Bytes [1, channels, height, width]"},
                   {"filled", "The window, from 0 to 255"},
                   {"window", "As `hole_window` yields it"},
                   {"holes", "Likewise"}},
        .outputs = {{"image", "Bytes"}},
        .placement = Placement::step};
  }

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor().clone();
    const ImageBox window = box_from(call.in("window"));
    const Tensor filled = resized(call.in("filled").tensor(), window.size(), ResizeFilter::bicubic);
    if (!filled.isfinite().all().item<bool>())
      throw std::runtime_error("the filling is not finite; the model is broken");
    const Tensor part = window.within(image);
    part.copy_(at::where(window.within(call.in("holes").tensor()),
                         filled.round().clamp(0, 255).to(image.dtype()), part));
    call.out("image", image);
  }
};

const Register<HoleWindowNode> hole_window_type;
const Register<PasteWindowNode> paste_window_type;

}  // namespace
}  // namespace flowrun
