#include "nodes/models/encodec/segments.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace flowrun {

std::vector<Tensor> Segments::split(const Tensor& audio) const {
  std::vector<Tensor> pieces;
  for (std::int64_t offset = 0; offset < audio.size(-1); offset += stride) {
    pieces.push_back(audio.slice(-1, offset, offset + length));
  }
  return pieces;
}

Tensor Segments::join(const std::vector<Tensor>& pieces) const {
  const Tensor& first = pieces.front();
  const auto options = first.options().dtype(at::kFloat);
  const Tensor rising = at::arange(1, first.size(-1) + 1, options);
  const Tensor triangle = at::minimum(rising, rising.flip(0));

  // A piece before the last can end after it.
  std::int64_t end = 0;
  for (std::int64_t index = 0; index < std::ssize(pieces); ++index) {
    end = std::max(end, (index * stride) + pieces[index].size(-1));
  }

  const Tensor sum = at::zeros({first.size(0), first.size(1), end}, options);
  const Tensor total_weight = at::zeros({end}, options);
  std::int64_t offset = 0;
  for (const Tensor& piece : pieces) {
    const Tensor weight = triangle.narrow(0, 0, piece.size(-1));
    sum.narrow(-1, offset, piece.size(-1)).add_(piece * weight);
    total_weight.narrow(0, offset, piece.size(-1)).add_(weight);
    offset += stride;
  }
  return sum / total_weight;
}

}  // namespace flowrun
