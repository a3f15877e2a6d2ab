#include <ATen/ATen.h>
#include <ATen/native/transformers/attention.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "tests/standin/counters.h"
#include "tests/standin/memory.h"

namespace flowrun::standin {
namespace {

/// cuDNN's LSTM is one operation in each direction, and has no second derivative.
struct FusedLstm : torch::autograd::Function<FusedLstm> {
  using Run = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

  static std::vector<at::Tensor> forward(torch::autograd::AutogradContext* context,
                                         at::TensorList inputs, const Run& run, bool train) {
    count_launch("lstm");
    const at::AutoGradMode tape(train);
    std::vector<at::Tensor> of_host;
    for (const at::Tensor& input : inputs) {
      TORCH_CHECK(!input.is_cpu(), "Input and parameter tensors are not at the same device");
      of_host.push_back(on_host(input).requires_grad_(train));
    }
    std::vector<at::Tensor> outputs = run(of_host);
    context->saved_data["inputs"] = of_host;
    context->saved_data["outputs"] = outputs;
    for (at::Tensor& output : outputs) output = on_device(output);
    return outputs;
  }

  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          std::vector<at::Tensor> gradients) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "Double backwards is not supported for CuDNN RNNs");
    const std::vector<at::Tensor> outputs = context->saved_data["outputs"].toTensorVector();
    TORCH_CHECK(outputs[0].requires_grad(),
                "cudnn RNN backward can only be called in training mode");
    count_launch("lstm_backward");
    for (at::Tensor& gradient : gradients) gradient = on_host(gradient);
    std::vector<at::Tensor> found = torch::autograd::grad(
        outputs, context->saved_data["inputs"].toTensorVector(), gradients, /*retain_graph=*/true);
    for (at::Tensor& gradient : found) gradient = on_device(gradient);
    found.resize(found.size() + 2);
    return found;
  }
};

std::tuple<at::Tensor, at::Tensor, at::Tensor> lstm(const at::Tensor& input, at::TensorList state,
                                                    at::TensorList weights, bool has_biases,
                                                    std::int64_t layers, double dropout, bool train,
                                                    bool bidirectional, bool batch_first) {
  std::vector<at::Tensor> inputs = {input.to(weights[0].dtype()), state[0].to(weights[0].dtype()),
                                    state[1].to(weights[0].dtype())};
  inputs.insert(inputs.end(), weights.begin(), weights.end());
  const FusedLstm::Run run = [&](const std::vector<at::Tensor>& all) {
    const auto [output, hidden, cells] =
        at::lstm(all[0], {all[1], all[2]}, at::TensorList(all).slice(3), has_biases, layers,
                 dropout, train, bidirectional, batch_first);
    return std::vector{output, hidden, cells};
  };
  const std::vector<at::Tensor> outputs = FusedLstm::apply(at::TensorList(inputs), run, train);
  return {outputs[0], outputs[1], outputs[2]};
}

/// One fused kernel wherever the CPU has one.
std::int64_t choose_attention(const at::Tensor& query, const at::Tensor& key,
                              const at::Tensor& value, const std::optional<at::Tensor>& mask,
                              double dropout, bool causal, std::optional<double> scale,
                              bool grouped) {
  const bool masked = mask && mask->defined();
  return at::_fused_sdp_choice(
      on_host(query), on_host(key), on_host(value),
      masked ? std::optional(on_host(*mask).requires_grad_(mask->requires_grad())) : std::nullopt,
      dropout, causal, scale, grouped);
}

const at::native::RegisterPRIVATEUSE1Dispatch attention_choice(at::native::_fused_sdp_choice_stub,
                                                               &choose_attention);

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("lstm.input", &lstm); }

}  // namespace flowrun::standin
