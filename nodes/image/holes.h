#pragma once

#include <vector>

#include "nodes/image/decode.h"
#include "nodes/image/geometry.h"

// Turns what people give into holes. Where that could mean something else, these throw BadItem.
namespace flowrun {

/// What the last two of a box's four numbers are.
enum class BoxEnd { corner, size };

/// The boxes in a tensor, in nested lists, or in text such as "[4, 8, 20, 24]": cut to the image,
/// and rounded outwards.
std::vector<ImageBox> read_boxes(const Value& value, const ImageSize& size,
                                 BoxEnd end = BoxEnd::corner);

/// Bytes [1, height, width]: 0 within the boxes, and 1 elsewhere.
Tensor mask_of_boxes(const std::vector<ImageBox>& boxes, const ImageSize& size);

/// [boxes, 4]
Tensor corners_of(const std::vector<ImageBox>& boxes);

/// [1, height, width]: true wherever a painted mask, scaled to the size, is not black.
Tensor painted_holes(const Photo& mask, const ImageSize& size);

/// Of the true pixels of one map, which must have some.
ImageBox bounding_box(const Tensor& holes);

}  // namespace flowrun
