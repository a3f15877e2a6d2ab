#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "nodes/data/file_table.h"
#include "nodes/image/node_parts.h"
#include "runtime/registry.h"

// Nodes that turn boxes and points into maps of an image's size.
namespace flowrun {
namespace {

/// All numbers of a tensor, of nested lists, or of text such as "[4, 8, 20, 24]".
void collect_numbers(const Value& value, std::vector<double>& numbers) {
  if (value.is_list()) {
    for (const Value& element : value.list()) collect_numbers(element, numbers);
  } else if (value.is_text()) {
    constexpr std::string_view separators = "[](),; \t\r\n";
    for (std::string_view text = value.text(); !text.empty();) {
      const std::string word(text.substr(0, text.find_first_of(separators)));
      text.remove_prefix(std::min(word.size() + 1, text.size()));
      if (word.empty()) continue;
      const Literal number = parse_cell_number(word);
      if (!number.is_number())
        throw BadItem(fmt::format("its boxes hold {}, which is no number", in_quotes(word)));
      numbers.push_back(number.number());
    }
  } else {
    const Tensor flat = value.tensor().to(at::kDouble).contiguous();
    numbers.insert(numbers.end(), flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel());
  }
}

/// Cut to the image, and rounded outwards.
std::vector<ImageBox> read_boxes(const Value& value, const ImageSize& size) {
  std::vector<double> numbers;
  collect_numbers(value, numbers);
  if (numbers.size() % 4 != 0 ||
      !std::ranges::all_of(numbers, [](double one) { return std::isfinite(one); }))
    throw BadItem("each of its boxes must be four numbers: x0, y0, x1, y1");
  const auto pixel = [](double place, std::int64_t side) {
    return std::llround(std::clamp(place, 0.0, static_cast<double>(side)));
  };
  std::vector<ImageBox> boxes;
  for (std::size_t i = 0; i < numbers.size(); i += 4) {
    const ImageBox box{pixel(std::floor(numbers[i]), size.width),
                       pixel(std::floor(numbers[i + 1]), size.height),
                       pixel(std::ceil(numbers[i + 2]), size.width),
                       pixel(std::ceil(numbers[i + 3]), size.height)};
    if (box.x1 <= box.x0 || box.y1 <= box.y0) {
      throw BadItem(fmt::format(
          "its box x0, y0, x1, y1 = {:g}, {:g}, {:g}, {:g} covers none of its {} x {} pixels",
          numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3], size.width, size.height));
    }
    boxes.push_back(box);
  }
  return boxes;
}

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
         .outputs = {{"mask", "Bytes [1, height, width]: 1 where the image is kept, 0 in a hole"},
                     {"boxes", "[boxes, 4], cut to the image"}},
         .options = {RandomBox::area_option("A random hole's share of the image", {0.08, 0.3}),
                     RandomBox::aspect_option()},
         .placement = Placement::data,
         .draws = true},
        {"area", "aspect"});
  }

  explicit BoxMaskNode(const NodeSetup& setup) : random_box_(setup.options) {}

  void run(Call& call) override {
    const ImageSize size = ImageSize::of(call.in("like").tensor());
    const std::vector<ImageBox> boxes = call.in("boxes").absent()
                                            ? std::vector{random_box_(size, call.random())}
                                            : read_boxes(call.in("boxes"), size);
    const Tensor mask = at::ones({1, size.height, size.width}, at::kByte);
    const Tensor corners = at::empty({std::ssize(boxes), 4}, at::kLong);
    for (std::int64_t i = 0; i < std::ssize(boxes); ++i) {
      boxes[i].within(mask).zero_();
      corners[i].copy_(boxes[i].tensor());
    }
    call.out("mask", mask);
    call.out("boxes", corners);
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
        .outputs = {{"maps", "[points, height, width]"},
                    {"keypoints", "[17, 3], with 1 or 0 for seen"}},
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
