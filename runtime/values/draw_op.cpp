#include "runtime/values/draw_op.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <array>

#include "runtime/parallel.h"
#include "runtime/random.h"
#include "runtime/values/draw_blocks.h"

namespace flowrun {
namespace {

void draw_on_cpu(const Tensor& rows, const std::optional<Tensor>& streams, std::int64_t key,
                 bool normal, double low, double high) {
  constexpr std::int64_t part_size = 1 << 14;
  const draws::Distribution from{normal, low, high};
  const std::int64_t size = rows.size(1);
  const std::int64_t parts = (size + part_size - 1) / part_size;
  const std::int64_t* const stream_of = streams ? streams->const_data_ptr<std::int64_t>() : nullptr;
  auto* const all = rows.mutable_data_ptr<float>();
  const auto draw_parts = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = begin; part < end; ++part) {
      const std::int64_t row = part / parts;
      const std::int64_t stream = stream_of != nullptr ? stream_of[row] : row;
      const std::int64_t first = part % parts * part_size;
      const std::int64_t count = std::min(part_size, size - first);
      float* const elements = all + (row * size) + first;
      draws::draw_blocks(from, key, stream, first / 4, count / 4, elements);
      if (count % 4 == 0) continue;
      std::array<float, 4> last{};
      draws::draw_blocks(from, key, stream, (first + count) / 4, 1, last.data());
      std::copy_n(last.begin(), count % 4, elements + (count / 4 * 4));
    }
  };
  parallel_for(rows.size(0) * parts, std::max<std::int64_t>(1, part_size / size), draw_parts);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(flowrun, library) {
  library.def(
      "draw_(Tensor(a!) rows, Tensor? streams, int key, bool normal, float low, float high) -> ()");
  library.impl("draw_", c10::DispatchKey::CPU, &draw_on_cpu);
}

void draw_into(const Tensor& rows, const Tensor& streams, std::uint64_t key,
               const draws::Distribution& from) {
  static const auto draw = c10::Dispatcher::singleton()
                               .findSchemaOrThrow("flowrun::draw_", "")
                               .typed<decltype(draw_on_cpu)>();
  const at::AutoDispatchBelowADInplaceOrView no_tape;
  draw.call(rows, streams.defined() ? std::optional(streams) : std::nullopt,
            static_cast<std::int64_t>(key), from.normal, from.low, from.high);
}

void check_draws(at::Device device) {
  const auto drawn = [](at::Device place) {
    Random random(1);
    const Tensor normal = random.normal({3, 1001}, place);
    return at::cat({normal, random.uniform({3, 5}, -1, 2, place)}, 1).cpu();
  };
  if (!device.is_cpu() && !drawn(device).allclose(drawn(at::kCPU), 1e-5, 1e-6))
    throw std::runtime_error(
        "the device draws other random numbers than the CPU, so flowrun's build does not fit it");
}

}  // namespace flowrun
