#include "nodes/layers/lstm.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/hand_over.h"
#include "nodes/kernels/lstm/recurrence.h"
#include "nodes/kernels/matrix/product.h"
#include "nodes/layers/full_precision.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

using kernels::matrix::PackedMatrix;

constexpr std::int64_t tensors_per_lstm_layer = 4;

Tensor aten_lstm(const Tensor& input, at::TensorList weights) {
  const std::int64_t layers = std::ssize(weights) / tensors_per_lstm_layer;
  const Tensor zeros = at::zeros({layers, input.size(1), input.size(2)}, input.options());
  // Without dropout, `train` only tells the backend to keep what its backward needs.
  return std::get<0>(at::lstm(input, {zeros, zeros}, weights, /*has_biases=*/true, layers,
                              /*dropout=*/0, /*train=*/at::GradMode::is_enabled(),
                              /*bidirectional=*/false, /*batch_first=*/false));
}

/// Takes the input, the two weights and the sum of the biases.
Tensor aten_lstm_layer(const std::vector<Tensor>& tensors) {
  return aten_lstm(tensors[0], {tensors[1], tensors[2], tensors[3], at::zeros_like(tensors[3])});
}

/// Takes the input and then the weights, and works step by step.
Tensor unrolled_lstm(const std::vector<Tensor>& tensors) {
  Tensor signal = tensors[0];
  for (auto layer = tensors.begin() + 1; layer != tensors.end(); layer += tensors_per_lstm_layer) {
    Tensor cell = at::zeros_like(signal[0]);
    std::vector<Tensor> hidden = {cell};
    for (const Tensor& projected : at::linear(signal, layer[0], layer[2] + layer[3]).unbind()) {
      const std::vector<Tensor> gates =
          (projected + at::linear(hidden.back(), layer[1])).chunk(4, 1);
      cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
      hidden.push_back(gates[3].sigmoid() * cell.tanh());
    }
    signal = at::stack(at::TensorList(hidden).slice(1));
  }
  return signal;
}

/// cuDNN's LSTM has no second derivative, so a gradient penalty unrolls it instead.
struct DeviceLstm : torch::autograd::Function<DeviceLstm> {
  static Tensor forward(torch::autograd::AutogradContext* context, at::TensorList tensors) {
    const at::AutoGradMode tape(true);
    std::vector<Tensor> own;
    for (const Tensor& tensor : tensors)
      own.push_back(tensor.detach().requires_grad_(tensor.requires_grad()));
    const Tensor output = aten_lstm(own[0], at::TensorList(own).slice(1));
    own.push_back(output);
    context->save_for_backward(tensors.vec());
    context->saved_data["own"] = own;
    return output.detach();
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const std::vector<Tensor> tensors = context->get_saved_variables();
    if (at::GradMode::is_enabled())
      return kernels::taped_gradients(unrolled_lstm, tensors, output_gradients[0]);
    const std::vector<Tensor> own = context->saved_data["own"].toTensorVector();
    std::vector<Tensor> wanted;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (context->needs_input_grad(i)) wanted.push_back(own[i]);
    }
    const std::vector<Tensor> found =
        torch::autograd::grad({own.back()}, wanted, output_gradients,
                              torch::autograd::get_current_graph_task_keep_graph());
    std::vector<Tensor> gradients(tensors.size());
    for (std::size_t i = 0, next = 0; i < tensors.size(); ++i) {
      if (context->needs_input_grad(i)) gradients[i] = found[next++];
    }
    return gradients;
  }
};

/// All that does not wait for the step before is one large matrix product.
kernels::lstm::Trace project_input(kernels::InstructionSet set, const Tensor& input,
                                   const Tensor& input_weight) {
  const Tensor rows = input.flatten(0, 1);
  kernels::lstm::Trace trace{
      .gates = kernels::lstm::empty_gates(rows.size(0), rows.size(1)),
      .states = at::empty({input.size(0) + 1, input.size(1), input.size(2)}, at::kFloat)};
  PackedMatrix::of_weight(set, input_weight)
      .multiply(kernels::matrix::view_of(rows), trace.gates.data_ptr<float>(),
                trace.gates.stride(0), /*add=*/false);
  return trace;
}

struct KernelLstmLayer : torch::autograd::Function<KernelLstmLayer> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        const Tensor& input_weight, const Tensor& hidden_weight,
                        const Tensor& bias) {
    const kernels::InstructionSet set = kernels::instruction_set();
    const kernels::lstm::Trace trace = project_input(set, input, input_weight);
    Tensor output = kernels::lstm::run_forward(set, trace, hidden_weight, bias);
    context->save_for_backward(
        {input, input_weight, hidden_weight, bias, output, trace.gates, trace.states});
    return output;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& input_weight = saved[1];
    const Tensor& hidden_weight = saved[2];
    if (at::GradMode::is_enabled() || !kernels::eligible({output_gradients[0]})) {
      const at::AutoGradMode tape(true);
      return kernels::taped_gradients(
          aten_lstm_layer, {input, input_weight, hidden_weight, saved[3]}, output_gradients[0]);
    }
    const kernels::InstructionSet set = kernels::instruction_set();
    const Tensor at_gates = kernels::lstm::run_backward(
        set, {.gates = saved[5], .states = saved[6]}, hidden_weight, output_gradients[0]);
    std::vector<Tensor> gradients(4);
    if (context->needs_input_grad(0))
      gradients[0] = PackedMatrix(set, input_weight).product(at_gates).view(input.sizes());
    if (context->needs_input_grad(1))
      gradients[1] = PackedMatrix(set, input.flatten(0, 1)).product(at_gates.t());
    if (context->needs_input_grad(2)) {
      const std::int64_t batch = input.size(1);
      const Tensor earlier = saved[4].flatten(0, 1).slice(0, 0, -batch);
      gradients[2] = earlier.numel() == 0
                         ? at::zeros_like(hidden_weight)
                         : PackedMatrix(set, earlier).product(at_gates.slice(0, batch).t());
    }
    if (context->needs_input_grad(3)) gradients[3] = at_gates.sum(0);
    return gradients;
  }
};

bool kernels_take_lstm(const Tensor& input, const std::vector<Tensor>& weights) {
  return input.dim() == 3 && PackedMatrix::takes_columns(input.size(2)) &&
         std::ranges::all_of(weights, [&](const Tensor& weight) {
           return kernels::eligible({input, weight}) && weight.size(0) == 4 * input.size(2);
         });
}

const Register<LstmLayer> lstm_type;

}  // namespace

Lstm::Lstm(const Scope& scope, std::int64_t width, std::int64_t layers, bool zero_biases) {
  const double bound = 1 / std::sqrt(width);
  const std::int64_t gates = 4 * width;
  const auto add = [&](const std::string& name, at::IntArrayRef shape, bool zero) {
    weights_.push_back(scope.parameter(
        name, zero ? at::zeros(shape) : scope.random(name).uniform(shape, -bound, bound)));
  };
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    add(fmt::format("weight_ih_l{}", layer), {gates, width}, false);
    add(fmt::format("weight_hh_l{}", layer), {gates, width}, false);
    add(fmt::format("bias_ih_l{}", layer), {gates}, zero_biases);
    add(fmt::format("bias_hh_l{}", layer), {gates}, zero_biases);
  }
}

Tensor Lstm::operator()(const Tensor& sequence) const {
  // Rounding would build up over the steps, and most CPUs have no 16-bit LSTM.
  const FullPrecision full_precision;
  const Tensor input = sequence.to(weights_.front().scalar_type());
  if (!input.is_cpu() && at::GradMode::is_enabled()) {
    std::vector<Tensor> tensors = {input};
    tensors.insert(tensors.end(), weights_.begin(), weights_.end());
    return DeviceLstm::apply(at::TensorList(tensors));
  }
  if (!kernels_take_lstm(input, weights_)) return aten_lstm(input, weights_);
  Tensor signal = input.contiguous();
  for (auto layer = weights_.begin(); layer != weights_.end(); layer += tensors_per_lstm_layer) {
    signal = KernelLstmLayer::apply(signal, layer[0], layer[1], layer[2] + layer[3]);
  }
  return signal;
}

Tensor Lstm::resume(const Tensor& sequence, Tensor& state) const {
  const FullPrecision full_precision;
  const Tensor input = sequence.to(weights_.front().scalar_type());
  const at::NoGradGuard no_grad;
  const std::int64_t layers = std::ssize(weights_) / tensors_per_lstm_layer;
  if (!state.defined())
    state = at::zeros({layers, 2, input.size(1), input.size(2)}, input.options());
  if (!kernels_take_lstm(input, weights_)) {
    const auto [output, hidden, cells] = at::lstm(
        input, {state.select(1, 0).contiguous(), state.select(1, 1).contiguous()}, weights_,
        /*has_biases=*/true, layers, /*dropout=*/0, /*train=*/false,
        /*bidirectional=*/false, /*batch_first=*/false);
    state = at::stack({hidden, cells}, 1);
    return output;
  }
  const kernels::InstructionSet set = kernels::instruction_set();
  Tensor signal = input.contiguous();
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const Tensor* const weights = &weights_[layer * tensors_per_lstm_layer];
    const kernels::lstm::Trace trace = project_input(set, signal, weights[0]);
    signal =
        kernels::lstm::run_forward(set, trace, weights[1], weights[2] + weights[3], state[layer]);
    state[layer].copy_(at::stack({signal[-1], trace.states[-1]}));
  }
  return signal;
}

OnnxValue Lstm::to_onnx(const OnnxValue& sequence) const {
  OnnxGraph& graph = sequence.graph();
  // ONNX has the gates in the order input, output, forget, cell.
  const auto reordered = [](const Tensor& weight) {
    const std::vector<Tensor> gates = weight.chunk(4);
    return at::cat({gates[0], gates[3], gates[1], gates[2]}).unsqueeze(0);
  };
  OnnxValue signal = sequence;
  for (auto layer = weights_.begin(); layer != weights_.end(); layer += tensors_per_lstm_layer) {
    const std::int64_t width = layer[0].size(1);
    std::vector<OnnxValue::Operand> inputs = {
        signal,
        reordered(layer[0]),
        reordered(layer[1]),
        at::cat({reordered(layer[2]), reordered(layer[3])}, 1),
        {}};
    const int states = graph.keeps_state() ? 2 : 0;
    for (int state = 0; state < states; ++state)
      inputs.emplace_back(graph.take_state({1, width}).permute({1, 0, 2}));
    const std::vector<OnnxValue> outputs =
        graph.node("LSTM", inputs, {{"hidden_size", width}}, 1 + states);
    for (int state = 0; state < states; ++state)
      graph.keep_state(outputs[1 + state].permute({1, 0, 2}));
    signal = outputs[0].op("Squeeze", {onnx_integers({1})});
  }
  return signal;
}

OnnxValue LstmLayer::to_onnx(const OnnxValue& input) const {
  const OnnxValue output = lstm_.to_onnx(input.permute({2, 0, 1})).permute({1, 2, 0});
  return settings_.skip ? input.op("Add", {output}) : output;
}

LayerSpec LstmLayer::spec() {
  return {"lstm",
          "Runs a one-way LSTM, whose state is `in` wide, over [batch, channels, frames]",
          {in_option(),
           {"layers", OptionKind::integer, "How many LSTMs follow each other", 1, between(1, 64)}}};
}

LstmLayer::LstmLayer(const Scope& scope, const Settings& settings)
    : settings_(settings), lstm_(scope, settings.width, settings.layers, settings.zero_biases) {
  declare(scope, fmt::format("lstm {}, layers {}", settings.width, settings.layers),
          {.past = Timing::unbounded, .mirrors = false});
}

Tensor LstmLayer::output_from(const Tensor& input, const Tensor& sequence) const {
  const Tensor output = sequence.permute({1, 2, 0});
  return settings_.skip ? input + output : output;
}

Value LstmLayer::forward(const Value& input, const LayerCall& /*call*/) const {
  const Tensor signal = input.tensor();
  expect_window_axes(signal, 1);
  expect_width(signal, 1, settings_.width);
  return Value(output_from(signal, lstm_(signal.permute({2, 0, 1}))))
      .with_lengths(lengths_unless_along(input, 1));
}

Tensor LstmLayer::forward_piece(const Tensor& piece, const LayerCall& call) const {
  if (!piece.defined() || piece.size(-1) == 0) return {};
  expect_width(piece, 1, settings_.width);
  return output_from(piece, lstm_.resume(piece.permute({2, 0, 1}), state(call, "lstm")));
}

}  // namespace flowrun
