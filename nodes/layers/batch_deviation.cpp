#include "nodes/layers/batch_deviation.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "runtime/batch_share.h"

namespace flowrun {

Tensor with_batch_deviation(const Tensor& input, std::int64_t group_size, const BatchShare& share) {
  const Tensor all = share.all_gather(input.to(at::kFloat), 0);
  const std::int64_t items = all.size(0);
  const std::int64_t members = std::min(group_size, items);
  if (const std::int64_t spare = items % members; spare != 0) {
    throw InputError(fmt::format(
        "the model compares the items of a batch in groups of {}, which a batch of {} does not "
        "divide into; use a batch of {} or {}",
        members, items, items - spare, items - spare + members));
  }
  const Tensor groups = all.reshape({members, items / members, -1});
  const Tensor deviation = ((groups - groups.mean(0)).square().mean(0) + 1e-8).sqrt().mean(1);
  std::vector<std::int64_t> shape = input.sizes().vec();
  shape[1] = 1;
  Tensor channel = share.local_rows(deviation.repeat({members}), 0).to(input.dtype());
  while (channel.dim() < input.dim()) channel = channel.unsqueeze(1);
  return at::cat({input, channel.expand(shape)}, 1);
}

}  // namespace flowrun
