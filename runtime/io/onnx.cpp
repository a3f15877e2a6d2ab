#include "runtime/onnx.h"

#include <ATen/ATen.h>
#include <c10/util/accumulate.h>

#include <protozero/pbf_writer.hpp>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

using protozero::pbf_writer;

// The numbers of the fields and types are those of onnx.proto.
constexpr int graph_input = 11;
constexpr int graph_output = 12;

int onnx_type(at::ScalarType type) { return type == at::kLong ? 7 : 1; }

struct AttributeWriter {
  void operator()(std::int64_t number) const {
    message->add_int64(3, number);
    message->add_enum(20, 2);
  }
  void operator()(double number) const {
    message->add_float(2, static_cast<float>(number));
    message->add_enum(20, 1);
  }
  void operator()(const std::string& text) const {
    message->add_bytes(4, text);
    message->add_enum(20, 3);
  }
  void operator()(const std::vector<std::int64_t>& numbers) const {
    for (const std::int64_t number : numbers) message->add_int64(8, number);
    message->add_enum(20, 7);
  }

  pbf_writer* message;
};

}  // namespace

Tensor onnx_integers(const std::vector<std::int64_t>& numbers) {
  return at::tensor(numbers, at::kLong);
}

OnnxValue OnnxValue::op(const std::string& type, std::vector<Operand> further,
                        const std::vector<OnnxAttribute>& attributes) const {
  further.insert(further.begin(), *this);
  return graph_->node(type, further, attributes).front();
}

OnnxValue OnnxValue::permute(const std::vector<std::int64_t>& axes) const {
  return op("Transpose", {}, {{"perm", axes}});
}

OnnxValue OnnxValue::reshape(const std::vector<std::int64_t>& shape) const {
  return op("Reshape", {onnx_integers(shape)});
}

OnnxValue OnnxValue::slice(std::int64_t axis, std::int64_t start, std::int64_t end) const {
  return op("Slice", {onnx_integers({start}), onnx_integers({end}), onnx_integers({axis})});
}

OnnxValue OnnxValue::size(std::int64_t axis) const {
  return op("Shape", {}, {{"start", axis}, {"end", axis + 1}});
}

OnnxValue OnnxValue::missing_to_multiple(std::int64_t axis, std::int64_t period) const {
  return size(axis).op("Neg").op("Mod", {onnx_integers({period})});
}

OnnxValue OnnxValue::pad(std::int64_t axis, const Operand& before, const Operand& after,
                         const std::string& mode) const {
  // Amounts for all axes, because ONNX Runtime moves a Transpose wrongly past a Pad with `axes`.
  const OnnxValue zeros =
      graph_->node("Expand", {onnx_integers({0}), op("Shape").op("Shape")}, {}).front();
  const auto on_axis = [&](const Operand& amount) {
    return zeros.op("ScatterElements", {onnx_integers({axis}), amount});
  };
  return op("Pad", {on_axis(before).op("Concat", {on_axis(after)}, {{"axis", 0}})},
            {{"mode", mode}});
}

std::string OnnxGraph::fresh_name() { return "t" + std::to_string(names_++); }

void OnnxGraph::declare(int field, const std::string& name, at::ScalarType type,
                        const Shape& shape) {
  pbf_writer graph(fields_);
  pbf_writer info(graph, field);
  info.add_string(1, name);
  pbf_writer kind(info, 2);
  pbf_writer tensor(kind, 1);
  tensor.add_int32(1, onnx_type(type));
  pbf_writer sizes(tensor, 2);
  for (const auto& size : shape) {
    pbf_writer axis(sizes, 1);
    if (const auto* free = std::get_if<std::string>(&size)) {
      axis.add_string(2, *free);
    } else {
      axis.add_int64(1, std::get<std::int64_t>(size));
    }
  }
}

void OnnxGraph::add_initializer(const std::string& name, const Tensor& tensor) {
  const Tensor dense = tensor.detach()
                           .to(at::kCPU, tensor.is_floating_point() ? at::kFloat : at::kLong)
                           .contiguous();
  if (fields_.size() + dense.nbytes() > INT32_MAX)
    throw InputError("the model is larger than the 2 GiB that one ONNX file holds");
  pbf_writer graph(fields_);
  pbf_writer stored(graph, 5);
  for (const std::int64_t size : dense.sizes()) stored.add_int64(1, size);
  stored.add_int32(2, onnx_type(dense.scalar_type()));
  stored.add_string(8, name);
  stored.add_bytes(9, static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
}

OnnxValue OnnxGraph::input(const std::string& name, at::ScalarType type, const Shape& shape,
                           const Tensor& fallback) {
  declare(graph_input, name, type, shape);
  if (fallback.defined()) add_initializer(name, fallback);
  return {*this, name};
}

void OnnxGraph::output(const std::string& name, const OnnxValue& value, at::ScalarType type,
                       const Shape& shape) {
  {
    pbf_writer graph(fields_);
    pbf_writer naming(graph, 1);
    naming.add_string(1, value.name());
    naming.add_string(2, name);
    naming.add_string(4, "Identity");
  }
  declare(graph_output, name, type, shape);
}

OnnxValue OnnxGraph::constant(const Tensor& tensor) {
  OnnxValue value(*this, fresh_name());
  add_initializer(value.name(), tensor);
  return value;
}

std::vector<OnnxValue> OnnxGraph::node(const std::string& type,
                                       const std::vector<OnnxValue::Operand>& inputs,
                                       const std::vector<OnnxAttribute>& attributes, int outputs) {
  std::vector<std::string> names;
  for (const OnnxValue::Operand& operand : inputs) {
    std::string& name = names.emplace_back();
    if (const auto* value = std::get_if<OnnxValue>(&operand)) name = value->name();
    if (const auto* number = std::get_if<double>(&operand))
      name = constant(at::scalar_tensor(*number, at::kFloat)).name();
    if (const auto* tensor = std::get_if<Tensor>(&operand); tensor != nullptr && tensor->defined())
      name = constant(*tensor).name();
  }
  while (names.back().empty()) names.pop_back();
  pbf_writer graph(fields_);
  pbf_writer message(graph, 1);
  for (const std::string& name : names) message.add_string(1, name);
  std::vector<OnnxValue> results;
  while (std::ssize(results) < outputs)
    message.add_string(2, results.emplace_back(*this, fresh_name()).name());
  message.add_string(4, type);
  for (const auto& [name, value] : attributes) {
    pbf_writer attribute(message, 5);
    attribute.add_string(1, name);
    std::visit(AttributeWriter{&attribute}, value);
  }
  return results;
}

OnnxValue OnnxGraph::take_state(std::vector<std::int64_t> sizes) {
  const std::int64_t start = state_size_;
  state_size_ += c10::multiply_integers(sizes);
  sizes.insert(sizes.begin(), 0);
  return OnnxValue(*this, "state").slice(1, start, state_size_).reshape(sizes);
}

void OnnxGraph::keep_state(const OnnxValue& value) {
  next_state_.emplace_back(value.reshape({0, -1}));
}

std::string OnnxGraph::finish() {
  if (!next_state_.empty()) {
    const Shape shape = {"batch", state_size_};
    input("state", at::kFloat, shape);
    output("next_state", node("Concat", next_state_, {{"axis", 1}}).front(), at::kFloat, shape);
  }
  pbf_writer(fields_).add_string(2, "flowrun");
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);
  model.add_string(2, "flowrun");
  model.add_message(7, std::exchange(fields_, {}));
  pbf_writer(model, 8).add_int64(2, 18);
  return bytes;
}

}  // namespace flowrun
