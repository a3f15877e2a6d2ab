#include "nodes/kernels/conv/groups.h"

#include <ATen/ATen.h>
#include <ATen/ThreadLocalState.h>

#include "runtime/parallel.h"

namespace flowrun::kernels::conv {
namespace {

using at::Tensor;

/// One group of a layer.
struct Group {
  [[nodiscard]] Tensor part_of(const Tensor& tensor, std::int64_t axis) const {
    if (!tensor.defined()) return {};
    const std::int64_t size = tensor.size(axis) / count;
    return tensor.narrow(axis, index * size, size);
  }
  [[nodiscard]] Operands part_of(const Operands& all) const {
    return {part_of(all.input, 1), part_of(all.weight, 0), part_of(all.bias, 0),
            part_of(all.addend, 1)};
  }
  [[nodiscard]] OutputGradient part_of(const OutputGradient& all) const {
    return {part_of(all.gradient, 1), part_of(all.output, 1)};
  }

  Layer layer;
  std::int64_t index;
  std::int64_t count;
};

/// Calls `visit(group)` for each. Where the groups can keep all threads busy, each has one.
template <class Visit>
void for_each_group(Layer layer, const Visit& visit) {
  const std::int64_t count = std::exchange(layer.groups, 1);
  if (count < worker_count()) {
    for (std::int64_t index = 0; index < count; ++index) visit(Group{layer, index, count});
    return;
  }
  const at::ThreadLocalState state;
  parallel_tasks(count, [&](std::int64_t index, int /*worker*/) {
    const at::ThreadLocalStateGuard as_the_caller(state);
    visit(Group{layer, index, count});
  });
}

Tensor joined_channels(std::vector<Tensor> signals) {
  for (Tensor& signal : signals) signal = signal.movedim(1, -1);
  return at::cat(signals, -1).movedim(-1, 1);
}

}  // namespace

bool takes_groups(const Layer& layer, const Tensor& weight) {
  return !layer.transposed && layer.row_stride == 1 && weight.size(0) % layer.groups == 0 &&
         weight.size(1) >= 8 && weight.size(0) / layer.groups >= 8;
}

Tensor grouped_forward(InstructionSet set, const Layer& layer, const Operands& operands) {
  std::vector<Tensor> outputs(layer.groups);
  for_each_group(layer, [&](const Group& group) {
    outputs[group.index] = forward(set, group.layer, group.part_of(operands));
  });
  return joined_channels(std::move(outputs)).variable_data();  // Autograd restricts a view.
}

Tensor grouped_input_gradient(InstructionSet set, const Layer& layer, const Operands& operands,
                              const OutputGradient& from) {
  std::vector<Tensor> gradients(layer.groups);
  for_each_group(layer, [&](const Group& group) {
    gradients[group.index] =
        input_gradient(set, group.layer, group.part_of(operands), group.part_of(from));
  });
  return joined_channels(std::move(gradients));
}

ParameterGradients grouped_parameter_gradients(InstructionSet set, const Layer& layer,
                                               const Operands& operands,
                                               const OutputGradient& from) {
  std::vector<Tensor> weights(layer.groups);
  std::vector<Tensor> biases(layer.groups);
  for_each_group(layer, [&](const Group& group) {
    const auto [weight, bias] =
        parameter_gradients(set, group.layer, group.part_of(operands), group.part_of(from));
    weights[group.index] = weight;
    biases[group.index] = bias;
  });
  return {at::cat(weights), at::cat(biases)};
}

}  // namespace flowrun::kernels::conv
