#include "runtime/model.h"

#include "core/diagnostic.h"

namespace flowrun {

PaddingUse Model::padding_use(const MethodCall& call) const {
  const bool learns = call.training && parameters().size() < tensors_.size();
  return learns ? PaddingUse::repeated : PaddingUse::apart;
}

std::map<std::string, std::string> Model::onnx_files(double /*bandwidth*/) {
  throw InputError("this type of model has no ONNX form; the codecs and vocoders have one");
}

std::vector<std::string> Model::layer_names() const {
  std::vector<std::string> names;
  for (const auto& [name, layer] : layers_) names.push_back(name);
  return names;
}

std::vector<Tensor> Model::parameters() const {
  std::vector<Tensor> result;
  for (const ModelTensor& entry : tensors_) {
    if (entry.role == ModelTensor::Role::parameter) result.push_back(entry.tensor);
  }
  return result;
}

TensorMap Model::state() const {
  TensorMap result;
  for (const ModelTensor& entry : tensors_) result.emplace(entry.name, entry.tensor);
  return result;
}

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.prefix_.append(name).append(".");
  return inner;
}

Random Scope::random(std::string_view name) const {
  return random_.at(prefix_ + std::string(name));
}

Tensor Scope::parameter(std::string_view name, const Tensor& initial) const {
  return buffer(name, initial, ModelTensor::Role::parameter).requires_grad_(true);
}

Tensor Scope::buffer(std::string_view name, const Tensor& initial, ModelTensor::Role role) const {
  Tensor own = initial.detach().clone();
  adopt(name, own, role);
  return own;
}

void Scope::adopt(std::string_view name, const Tensor& tensor, ModelTensor::Role role) const {
  // Fused optimizers and exchanges between ranks take a tensor's memory as one block.
  if (!tensor.is_non_overlapping_and_dense()) tensor.set_data(tensor.detach().contiguous());
  model_->tensors_.push_back({prefix_ + std::string(name), tensor, role});
}

}  // namespace flowrun
