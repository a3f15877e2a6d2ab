#include "nodes/layers/window_attention.h"

#include <ATen/ATen.h>

#include <cmath>

#include "nodes/kernels/attention/window.h"
#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "runtime/parallel.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// The cosines and the signed sines, [2, frames, width]. Double angles keep long streams exact.
Tensor rotation_table(std::int64_t position, std::int64_t frames, std::int64_t width, double base) {
  const Tensor speeds = at::pow(base, at::arange(0, width, 2, at::kDouble) / -width);
  const Tensor angles = at::outer(at::arange(position, position + frames, at::kDouble), speeds);
  const Tensor cosines = angles.cos();
  const Tensor sines = angles.sin();
  return at::stack({at::cat({cosines, cosines}, 1), at::cat({-sines, sines}, 1)}).to(at::kFloat);
}

/// [queries, keys], where the last query is at the last key.
Tensor window_mask(std::int64_t queries, std::int64_t keys, std::int64_t window,
                   at::Device device) {
  return at::ones({queries, keys}, at::TensorOptions(device).dtype(at::kBool))
      .tril_(keys - queries)
      .triu_(keys - queries - window + 1);
}

/// Each query's sums have one order, wherever its piece begins.
Tensor attend_in_kernels(const Tensor& queries, const Tensor& keys, const Tensor& values,
                         std::int64_t window) {
  const std::array dense = {queries.contiguous(), keys.contiguous(), values.contiguous()};
  const std::int64_t heads = queries.size(1);
  const std::int64_t count = queries.size(2);
  const std::int64_t width = queries.size(3);
  const Tensor output = at::empty({queries.size(0), count, heads * width}, at::kFloat);
  const auto attend_to = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::attend_to_window);
  parallel_for(queries.numel() / width, 16, [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> scores(std::min(window, keys.size(2)));
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t head = row / count;
      const std::int64_t last = (row % count) + keys.size(2) - count;
      const std::int64_t seen = std::min(window, last + 1);
      const std::int64_t first = ((head * keys.size(2)) + last + 1 - seen) * width;
      const std::int64_t frame = (head / heads * count) + (row % count);
      attend_to({kernels::floats_of(dense[0]) + (row * width), kernels::floats_of(dense[1]) + first,
                 kernels::floats_of(dense[2]) + first, seen, width, width,
                 1 / std::sqrt(static_cast<float>(width))},
                scores.data(),
                output.data_ptr<float>() + (((frame * heads) + (head % heads)) * width));
    }
  });
  return output;
}

}  // namespace

Tensor WindowAttention::by_head(const Tensor& frames) const {
  return frames.unflatten(2, {heads, -1}).transpose(1, 2);
}

Tensor WindowAttention::rotated(const Tensor& by_head, std::int64_t position) const {
  const std::int64_t size = by_head.size(3);
  const Tensor table =
      to_device(rotation_table(position, by_head.size(2), size, base), by_head.device());
  return (by_head * table[0] + by_head.roll(size / 2, 3) * table[1]).to(by_head.scalar_type());
}

Tensor WindowAttention::operator()(const Tensor& queries, const Tensor& keys,
                                   const Tensor& values) const {
  if (!at::GradMode::is_enabled() && kernels::eligible({queries, keys, values}))
    return attend_in_kernels(queries, keys, values, window);
  std::vector<Tensor> blocks;
  std::int64_t end = keys.size(2) - queries.size(2);
  for (const Tensor& block : queries.split(std::max<std::int64_t>(window, 512), 2)) {
    const std::int64_t first = std::max<std::int64_t>(0, end - window + 1);
    const bool is_triangle = end == 0 && block.size(2) <= window;
    end += block.size(2);
    const auto mask =
        is_triangle
            ? std::nullopt
            : std::optional(window_mask(block.size(2), end - first, window, block.device()));
    blocks.push_back(at::scaled_dot_product_attention(block, keys.slice(2, first, end),
                                                      values.slice(2, first, end), mask,
                                                      /*dropout_p=*/0, is_triangle));
  }
  return at::cat(blocks, 2).transpose(1, 2).flatten(2);
}

OnnxValue WindowAttention::to_onnx(const OnnxValue& queries, const OnnxValue& keys,
                                   const OnnxValue& values) const {
  const std::int64_t size = width / heads;
  const Tensor zero = onnx_integers({0});
  const Tensor one = onnx_integers({1});
  const OnnxValue missing = queries.missing_to_multiple(1, window);
  // [batch, blocks, heads, window, size]
  const auto in_blocks = [&](const OnnxValue& frames) {
    return frames.pad(1, zero, missing)
        .reshape({0, -1, window, heads, size})
        .permute({0, 1, 3, 2, 4});
  };
  const auto after_last_block = [&](const OnnxValue& blocks) {
    return blocks.pad(1, one, zero).slice(1, 0, -1).op("Concat", {blocks}, {{"axis", 3}});
  };
  // Only differences of positions count, so each block counts from the start of the one before it.
  const auto turned = [&](const OnnxValue& blocks, std::int64_t position) {
    const Tensor table = rotation_table(position, (2 * window) - position, size, base);
    const OnnxValue rolled =
        blocks.slice(4, size / 2).op("Concat", {blocks.slice(4, 0, size / 2)}, {{"axis", 4}});
    return blocks.op("Mul", {table[0]}).op("Add", {rolled.op("Mul", {table[1]})});
  };
  const OnnxValue blocks = in_blocks(queries);
  const Tensor later = window_mask(window, 2 * window, window, at::kCPU);
  const Tensor first = later & (at::arange(2 * window) >= window);
  OnnxGraph& graph = queries.graph();
  const OnnxValue is_later =
      graph
          .node("Range",
                {at::scalar_tensor(0, at::kLong), blocks.size(1).op("Squeeze"),
                 at::scalar_tensor(1, at::kLong)},
                {})
          .front()
          .op("Min", {one});
  const OnnxValue bias =
      graph.constant(at::stack({first, later}).logical_not().unsqueeze(1) * -1e30)
          .op("Gather", {is_later});
  return turned(blocks, window)
      .op("MatMul", {turned(after_last_block(in_blocks(keys)), 0).permute({0, 1, 2, 4, 3})})
      .op("Mul", {1 / std::sqrt(size)})
      .op("Add", {bias})
      .op("Softmax")
      .op("MatMul", {after_last_block(in_blocks(values))})
      .permute({0, 1, 3, 2, 4})
      .reshape({0, -1, width})
      .op("Slice", {zero, queries.size(1), one});
}

}  // namespace flowrun
