#include "runtime/lengths.h"

#include <ATen/ATen.h>

#include "runtime/transfer.h"

namespace flowrun {

Lengths::Lengths(Tensor ends, std::int64_t axis)
    : ends_(std::move(ends)), axis_(at::maybe_wrap_dim(axis, ends_.dim())) {}

Lengths Lengths::of_items(const std::vector<std::int64_t>& lengths, std::int64_t dims,
                          std::int64_t axis) {
  if (lengths.empty()) return {};
  std::vector<std::int64_t> shape(dims, 1);
  shape.at(0) = std::ssize(lengths);
  return {at::tensor(lengths, at::kLong).view(shape), axis};
}

Lengths Lengths::full(const Tensor& tensor, std::int64_t axis) {
  return of_items({tensor.size(axis)}, tensor.dim(), axis);
}

std::vector<std::int64_t> Lengths::per_item(std::int64_t items) const {
  const Tensor longest = ends_.reshape({ends_.size(0), -1}).amax(1).expand({items}).contiguous();
  const auto* const first = longest.const_data_ptr<std::int64_t>();
  return {first, first + items};
}

Tensor Lengths::ends_along(const Tensor& tensor, std::int64_t axis) const {
  std::vector<std::int64_t> shape = ends_.sizes().vec();
  shape[at::maybe_wrap_dim(axis, tensor.dim())] = tensor.size(axis);
  return ends_.expand(shape);
}

Lengths Lengths::windowed(std::int64_t reach, std::int64_t stride, std::int64_t padding) const {
  if (!*this) return {};
  return {(ends_ + ((2 * padding) - reach)).clamp_min(0).floor_divide(stride) + 1, axis_};
}

Lengths Lengths::shared_with(const Lengths& other) const {
  if (!*this) return other;
  const std::int64_t from_end = axis_ - ends_.dim();
  if (!other || other.axis_ - other.ends_.dim() != from_end) return *this;
  return {at::minimum(ends_, other.ends_), from_end};
}

Tensor Lengths::places(const Tensor& like) const {
  std::vector<std::int64_t> shape(like.dim(), 1);
  shape[axis_] = like.size(axis_);
  return at::arange(like.size(axis_), at::TensorOptions(like.device()).dtype(at::kLong))
      .view(shape);
}

Tensor Lengths::ends_beside(const Tensor& like) const { return to_device(ends_, like.device()); }

Tensor Lengths::mask(const Tensor& like) const { return places(like) < ends_beside(like); }

Tensor Lengths::gathered(const Tensor& tensor, const Tensor& places) const {
  std::vector<std::int64_t> shape = tensor.sizes().vec();
  shape[axis_] = places.size(axis_);
  return tensor.gather(axis_, places.clamp(0, tensor.size(axis_) - 1).expand(shape));
}

Tensor Lengths::filled(const Tensor& tensor, const at::Scalar& fill) const {
  if (!*this) return tensor;
  // Unlike masked_fill, this keeps the layout that convolutions give.
  return at::where(mask(tensor), tensor, at::scalar_tensor(fill, tensor.options()));
}

Tensor Lengths::mean(const Tensor& tensor) const {
  const at::ScalarType type = at::promote_types(tensor.scalar_type(), at::kFloat);
  if (!*this) return tensor.mean(type);
  const Tensor sums = filled(tensor).sum(axis_, /*keepdim=*/true, type);
  return (sums / ends_beside(tensor).clamp_min(1)).mean();
}

}  // namespace flowrun
