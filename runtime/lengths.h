#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace flowrun {

using Tensor = at::Tensor;

/// Where the items of a tensor end along its time axis, and their padding starts. The numbers stay
/// on the host, so nothing here waits for the device. Without any, a tensor has no padding.
///
/// Ranks must make the same calls, so whether a value has lengths may depend on the batch and on
/// shapes, but not on whether this rank's own items are short.
class Lengths {
 public:
  Lengths() = default;
  /// `ends` is int64 on the CPU. It has the tensor's axes, broadcasts to it, and is 1 along `axis`.
  Lengths(Tensor ends, std::int64_t axis);
  /// One for each index of the first of `dims` axes, or one for all. An empty list gives none.
  static Lengths of_items(const std::vector<std::int64_t>& lengths, std::int64_t dims,
                          std::int64_t axis = -1);
  /// For a tensor without padding of its own that is joined with padded ones.
  static Lengths full(const Tensor& tensor, std::int64_t axis);

  explicit operator bool() const { return ends_.defined(); }
  [[nodiscard]] const Tensor& ends() const { return ends_; }
  /// From 0.
  [[nodiscard]] std::int64_t axis() const { return axis_; }
  /// One for each of the first axis's `items`.
  [[nodiscard]] std::vector<std::int64_t> per_item(std::int64_t items) const;
  /// `ends`, with the tensor's own size along `axis`, which is not the time axis.
  [[nodiscard]] Tensor ends_along(const Tensor& tensor, std::int64_t axis) const;

  /// The frames that windows of this `reach` give, with `padding` added at each end; at least one.
  [[nodiscard]] Lengths windowed(std::int64_t reach, std::int64_t stride,
                                 std::int64_t padding) const;
  /// What is valid in both, which broadcast against each other.
  [[nodiscard]] Lengths shared_with(const Lengths& other) const;

  /// 0, 1, 2... along the time axis, shaped to broadcast to `like`, and on its device.
  [[nodiscard]] Tensor places(const Tensor& like) const;
  /// `ends` on the device of `like`.
  [[nodiscard]] Tensor ends_beside(const Tensor& like) const;
  /// True before the padding; it broadcasts to `like`.
  [[nodiscard]] Tensor mask(const Tensor& like) const;
  /// The tensor with each item's frames taken from `places`, which broadcasts to it.
  [[nodiscard]] Tensor gathered(const Tensor& tensor, const Tensor& places) const;

  // These also work without lengths.

  /// No gradient reaches the padding.
  [[nodiscard]] Tensor filled(const Tensor& tensor, const at::Scalar& fill = 0) const;
  /// The mean of the items' own means. It is thus the same however they are split into batches.
  [[nodiscard]] Tensor mean(const Tensor& tensor) const;

 private:
  Tensor ends_;
  std::int64_t axis_ = 0;
};

}  // namespace flowrun
