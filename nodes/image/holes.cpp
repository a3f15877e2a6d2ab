#include "nodes/image/holes.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/text.h"
#include "nodes/io/file_table.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// Collects numbers, and refuses groups of them that are neither boxes nor corners. Otherwise four
/// boxes with a score each would pass for five other boxes.
class BoxNumbers {
 public:
  explicit BoxNumbers(const Value& value) {
    add(value);
    end_group();
    if (numbers_.size() % 4 != 0 ||
        !std::ranges::all_of(numbers_, [](double one) { return std::isfinite(one); }))
      refuse();
  }

  [[nodiscard]] const std::vector<double>& all() const { return numbers_; }

 private:
  [[noreturn]] static void refuse() {
    throw BadItem("each of its boxes must be four numbers: x0, y0, x1, y1");
  }

  void end_group() {
    const std::size_t size = numbers_.size() - std::exchange(group_start_, numbers_.size());
    if (size % 4 != 0 && size != 2) refuse();
  }

  void add(const Value& value) {
    if (value.is_list()) {
      for (const Value& element : value.list()) add(element);
      end_group();
    } else if (value.is_text()) {
      add_text(value.text());
    } else if (value.is_scalar()) {
      numbers_.push_back(value.number());
    } else {
      const Tensor flat = value.tensor().to(at::kDouble).contiguous();
      if (flat.dim() > 1 && flat.size(-1) != 4 && flat.size(-1) != 2) refuse();
      numbers_.insert(numbers_.end(), flat.data_ptr<double>(),
                      flat.data_ptr<double>() + flat.numel());
    }
  }

  void add_text(std::string_view text) {
    while (!text.empty()) {
      const std::string_view word = text.substr(0, text.find_first_of("[](),; \t\r\n"));
      if (!word.empty()) {
        const Literal number = parse_cell_number(word);
        if (!number.is_number())
          throw BadItem(fmt::format("its boxes hold {}, which is no number", in_quotes(word)));
        numbers_.push_back(number.number());
      }
      text.remove_prefix(word.size());
      if (text.starts_with(']') || text.starts_with(')')) end_group();
      if (!text.empty()) text.remove_prefix(1);
    }
  }

  std::vector<double> numbers_;
  std::size_t group_start_ = 0;
};

ImageBox box_in_image(std::span<const double> corners, const ImageSize& size) {
  const auto pixel = [](double place, std::int64_t side) {
    return std::llround(std::clamp(place, 0.0, static_cast<double>(side)));
  };
  const ImageBox box{
      pixel(std::floor(corners[0]), size.width), pixel(std::floor(corners[1]), size.height),
      pixel(std::ceil(corners[2]), size.width), pixel(std::ceil(corners[3]), size.height)};
  const auto refuse = [&](std::string_view cause) {
    throw BadItem(fmt::format("its box x0, y0, x1, y1 = {:g} {} its {} x {} pixels",
                              fmt::join(corners, ", "), cause, size.width, size.height));
  };
  if (corners[2] <= corners[0] || corners[3] <= corners[1] || box.x1 <= box.x0 || box.y1 <= box.y0)
    refuse("covers none of");
  // A detector's shares of the sides can overshoot 1 a little.
  if (std::ranges::max(corners) < 2 &&
      std::ranges::any_of(corners, [](double place) { return place != std::floor(place); }))
    refuse("seems to be in shares of the sides, but must count");
  return box;
}

/// From the first to past the last line that has a hole.
std::pair<std::int64_t, std::int64_t> extent_of(const Tensor& lines) {
  const Tensor places = lines.flatten().nonzero();
  return {places.min().item<std::int64_t>(), places.max().item<std::int64_t>() + 1};
}

/// Whether one is the other scaled, to within a pixel of the smaller.
bool same_aspect(const ImageSize& one, const ImageSize& other) {
  return std::abs((one.height * other.width) - (one.width * other.height)) <
         std::max({one.height, one.width, other.height, other.width});
}

}  // namespace

std::vector<ImageBox> read_boxes(const Value& value, const ImageSize& size, BoxEnd end) {
  std::vector<double> numbers = BoxNumbers(value).all();
  std::vector<ImageBox> boxes;
  for (std::size_t i = 0; i < numbers.size(); i += 4) {
    const std::span<double> corners = std::span(numbers).subspan(i, 4);
    if (end == BoxEnd::size) {
      corners[2] += corners[0];
      corners[3] += corners[1];
    }
    boxes.push_back(box_in_image(corners, size));
  }
  return boxes;
}

Tensor mask_of_boxes(const std::vector<ImageBox>& boxes, const ImageSize& size) {
  Tensor mask = at::ones({1, size.height, size.width}, at::kByte);
  for (const ImageBox& box : boxes) box.within(mask).zero_();
  return mask;
}

Tensor corners_of(const std::vector<ImageBox>& boxes) {
  Tensor corners = at::empty({std::ssize(boxes), 4}, at::kLong);
  for (std::int64_t i = 0; i < std::ssize(boxes); ++i) corners[i].copy_(boxes[i].tensor());
  return corners;
}

Tensor painted_holes(const Photo& mask, const ImageSize& size) {
  const ImageSize own = ImageSize::of(mask.samples);
  if (!same_aspect(own, size)) {
    throw BadItem(fmt::format("its mask has another size and shape: {} x {} pixels for {} x {}",
                              own.width, own.height, size.width, size.height));
  }
  const Tensor level = colors_of(mask.samples).amax(0, /*keepdim=*/true);
  const Tensor alpha = alpha_of(mask.samples);
  const double white = white_of(mask.samples);
  // Some programs paint the holes black on a clear layer, and others erase them.
  if (alpha.numel() > 0 && (alpha == 0).any().item<bool>() &&
      ((alpha == alpha.max()) & (alpha > 0) & (level < white / 2)).any().item<bool>()) {
    throw BadItem(
        "its mask has both transparent and dark parts, and either could be the holes; make the "
        "holes white on black");
  }
  // JPEG's noise around an edge stays below this share of the edge.
  constexpr double noise_share = 0.125;
  const Tensor holes = level > (mask.lossy ? noise_share * level.max().item<double>() : 0);
  return own == size ? holes : resized(holes.to(at::kFloat), size, ResizeFilter::bilinear) > 0;
}

ImageBox bounding_box(const Tensor& holes) {
  const auto [y0, y1] = extent_of(holes.any(-1));
  const auto [x0, x1] = extent_of(holes.any(-2));
  return {x0, y0, x1, y1};
}

}  // namespace flowrun
