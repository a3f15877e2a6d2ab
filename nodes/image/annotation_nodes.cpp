#include <ATen/ATen.h>

#include "nodes/image/holes.h"
#include "nodes/image/node_parts.h"
#include "runtime/registry.h"

// Nodes that turn boxes and points into maps of an image's size.
namespace flowrun {
namespace {

class BoxMaskNode : public Node {
 public:
  static NodeSpec spec() {
    return with_image_checks(
        {.type = "box_mask",
         .help = "A mask with holes where the boxes are, or with one random hole.",
         .inputs = {{"like", "An image"},
                    {.name = "boxes",
                     .help = "x0, y0, x1, y1 in pixels, for any number of boxes",
                     .optional = true}},
         .outputs =
             per_item({{"mask", "Bytes [1, height, width]: 1 where the image is kept, 0 in a hole"},
                       {"boxes", "[boxes, 4], cut to the image"}}),
         .options = {RandomBox::area_option("A random hole's share of the image", {0.08, 0.3}),
                     RandomBox::aspect_option()},
         .placement = Placement::data},
        {"area", "aspect"});
  }

  explicit BoxMaskNode(const NodeSetup& setup) : random_box_(setup.options) {}

  void run(Call& call) override {
    const ImageSize size = ImageSize::of(call.in("like").tensor());
    const std::vector<ImageBox> boxes = call.in("boxes").absent()
                                            ? std::vector{random_box_(size, call.random())}
                                            : read_boxes(call.in("boxes"), size);
    call.out("mask", mask_of_boxes(boxes, size));
    call.out("boxes", corners_of(boxes));
  }

 private:
  RandomBox random_box_;
};

class KeypointMapsNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "keypoint_maps",
        .help = "A map for each of COCO's 17 body points, with a single 1 where the point is seen.",
        .inputs = {{"keypoints",
                    "[17, 3]: x and y as shares of the sides, and above 0 if it is seen"},
                   {"like", "An image"},
                   {.name = "flipped",
                    .help = "When true, the points are mirrored, and left and right swap",
                    .optional = true}},
        .outputs = per_item(
            {{"maps", "[points, height, width]"}, {"keypoints", "[17, 3], with 1 or 0 for seen"}}),
        .options = {{.name = "points",
                     .kind = OptionKind::integers,
                     .help = "Those that get a map; without it, all",
                     .range = between(0, 16),
                     .optional = true}},
        .placement = Placement::data};
  }

  explicit KeypointMapsNode(const NodeSetup& setup)
      : chosen_(setup.options.has("points")
                    ? at::tensor(setup.options.integers("points"), at::kLong)
                    : at::arange(17)) {}

  void run(Call& call) override {
    Tensor points = call.in("keypoints").tensor().to(at::kFloat).clone();
    if (!points.sizes().equals({17, 3})) throw BadItem("its keypoints are not [17, 3]");
    const Tensor places = points.slice(1, 0, 2);
    points.select(1, 2).copy_((points.select(1, 2) > 0) & ((places >= 0) & (places <= 1)).all(1));
    if (call.in("flipped").truth()) {
      points = at::cat(
          {points.slice(0, 0, 1), points.slice(0, 1).view({8, 2, 3}).flip(1).view({16, 3})});
      points.select(1, 0).neg_().add_(1);
    }
    const auto [height, width] = ImageSize::of(call.in("like").tensor());
    const Tensor shown = points.index_select(0, chosen_);
    const auto pixel = [&](std::int64_t column, std::int64_t side) {
      return (shown.select(1, column) * side).round().clamp(0, side - 1).to(at::kLong);
    };
    const Tensor maps = at::zeros({shown.size(0), height, width});
    maps.index_put_({at::arange(shown.size(0)), pixel(1, height), pixel(0, width)},
                    shown.select(1, 2));
    call.out("maps", maps);
    call.out("keypoints", points);
  }

 private:
  Tensor chosen_;
};

const Register<BoxMaskNode> box_mask_type;
const Register<KeypointMapsNode> keypoint_maps_type;

}  // namespace
}  // namespace flowrun
