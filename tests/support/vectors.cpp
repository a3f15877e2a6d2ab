#include "tests/support/vectors.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <stdexcept>

#include "runtime/safetensors.h"
#include "tests/support/device.h"

namespace flowrun::test {

Vectors::Vectors(const std::string& name) : tensors_(read_safetensors(path(name))) {
  for (auto& [key, tensor] : tensors_) tensor = tensor.to(test_device());
}

std::filesystem::path Vectors::path(const std::string& name) {
  return std::filesystem::path(FLOWRUN_SOURCE_DIR) / "tests" / "data" / (name + ".safetensors");
}

Tensor Vectors::operator[](const std::string& name) const {
  if (!tensors_.contains(name)) throw std::out_of_range("no reference tensor is named " + name);
  return tensors_.at(name);
}

Tensor Vectors::variable(const std::string& name) const {
  return (*this)[name].clone().requires_grad_(true);
}

TensorMap Vectors::under(const std::string& prefix) const {
  TensorMap found;
  for (const auto& [name, tensor] : tensors_) {
    if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), tensor);
  }
  if (found.empty()) throw std::out_of_range("no reference tensor starts with " + prefix);
  return found;
}

void Vectors::load(const std::string& prefix, const Model& model) const {
  const at::NoGradGuard no_grad;
  move_to_test_device(model);
  for (const ModelTensor& entry : model.tensors()) {
    const Tensor stored = (*this)[prefix + entry.name];
    if (stored.sizes() != entry.tensor.sizes()) {
      throw std::runtime_error(entry.name + " has another shape than the reference");
    }
    entry.tensor.copy_(stored);
  }
  if (under(prefix).size() != model.tensors().size()) {
    throw std::runtime_error("the model lacks some of the tensors under " + prefix);
  }
}

testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined()) return testing::AssertionFailure() << "the tensor is undefined";
  if (actual.sizes() != expected.sizes() && (actual.numel() != 1 || expected.numel() != 1)) {
    return testing::AssertionFailure()
           << "the shape is " << actual.sizes() << ", not " << expected.sizes();
  }
  const Tensor reference = expected.detach().to(at::kCPU, at::kDouble);
  const auto error =
      (actual.detach().to(at::kCPU, at::kDouble) - reference).abs().max().item<double>();
  const double allowed = tolerance * reference.abs().max().item<double>();
  if (error <= allowed) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error is " << error << ", above " << allowed;
}

testing::AssertionResult matches(const TensorMap& actual, const TensorMap& expected,
                                 double tolerance) {
  std::string failures;
  for (const auto& [name, tensor] : expected) {
    const testing::AssertionResult result =
        matches(actual.contains(name) ? actual.at(name) : Tensor(), tensor, tolerance);
    if (!result) failures += "\n" + name + ": " + result.message();
  }
  return failures.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << failures;
}

testing::AssertionResult norms_match(const TensorMap& gradients, const Tensor& expected) {
  if (std::ssize(gradients) != expected.numel())
    return testing::AssertionFailure()
           << gradients.size() << " gradients, not " << expected.numel();
  const auto median = expected.median().item<double>();
  std::int64_t index = 0;
  for (const auto& [name, gradient] : gradients) {
    const double norm = gradient.defined() ? gradient.norm().item<double>() : 0;
    const auto wanted = expected[index++].item<double>();
    if (!(std::abs(norm - wanted) <= 1e-3 * (wanted + median)))
      return testing::AssertionFailure() << name << " has the norm " << norm << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

}  // namespace flowrun::test
