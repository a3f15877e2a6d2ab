#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

class OnnxGraph;

struct OnnxAttribute {
  std::string name;
  std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>> value;
};

/// A tensor in a graph. Its functions add nodes to that graph, and take operators of opset 18.
class OnnxValue {
 public:
  /// A value, a tensor or a number that becomes a constant, or `{}` for an input that is left out.
  using Operand = std::variant<std::monostate, OnnxValue, Tensor, double>;

  OnnxValue(OnnxGraph& graph, std::string name) : graph_(&graph), name_(std::move(name)) {}

  [[nodiscard]] OnnxGraph& graph() const { return *graph_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// The operator's first output. This value is its first input.
  [[nodiscard]] OnnxValue op(const std::string& type, std::vector<Operand> further = {},
                             const std::vector<OnnxAttribute>& attributes = {}) const;

  [[nodiscard]] OnnxValue permute(const std::vector<std::int64_t>& axes) const;
  /// A 0 keeps the size of that axis.
  [[nodiscard]] OnnxValue reshape(const std::vector<std::int64_t>& shape) const;
  [[nodiscard]] OnnxValue slice(std::int64_t axis, std::int64_t start,
                                std::int64_t end = INT64_MAX) const;
  /// int64 [1]
  [[nodiscard]] OnnxValue size(std::int64_t axis) const;
  /// What an axis lacks of a multiple of `period`, as int64 [1].
  [[nodiscard]] OnnxValue missing_to_multiple(std::int64_t axis, std::int64_t period) const;
  /// Both amounts are int64 [1]. `mode` is ONNX's.
  [[nodiscard]] OnnxValue pad(std::int64_t axis, const Operand& before, const Operand& after,
                              const std::string& mode = "constant") const;

 private:
  OnnxGraph* graph_;
  std::string name_;
};

/// An int64 tensor with one axis, as operators take sizes and axes.
Tensor onnx_integers(const std::vector<std::int64_t>& numbers);

/// Builds one ONNX file.
class OnnxGraph {
 public:
  /// A size, or the name of one that is free.
  using Shape = std::vector<std::variant<std::int64_t, std::string>>;

  /// With `keeps_state`, it takes a signal in consecutive blocks.
  explicit OnnxGraph(bool keeps_state = false) : keeps_state_(keeps_state) {}
  OnnxGraph(const OnnxGraph&) = delete;
  OnnxGraph& operator=(const OnnxGraph&) = delete;

  /// With a `fallback`, the caller may leave it out.
  OnnxValue input(const std::string& name, at::ScalarType type, const Shape& shape,
                  const Tensor& fallback = {});
  void output(const std::string& name, const OnnxValue& value, at::ScalarType type,
              const Shape& shape);
  OnnxValue constant(const Tensor& tensor);
  std::vector<OnnxValue> node(const std::string& type,
                              const std::vector<OnnxValue::Operand>& inputs,
                              const std::vector<OnnxAttribute>& attributes, int outputs = 1);

  [[nodiscard]] bool keeps_state() const { return keeps_state_; }
  /// A new part [batch, sizes...] of the input `state`, which is all zeros for the first block.
  OnnxValue take_state(std::vector<std::int64_t> sizes);
  /// What the parts become in the output `next_state`, in the order in which they were taken.
  void keep_state(const OnnxValue& value);

  /// The file's bytes. Call it once.
  std::string finish();

 private:
  std::string fresh_name();
  void declare(int field, const std::string& name, at::ScalarType type, const Shape& shape);
  void add_initializer(const std::string& name, const Tensor& tensor);

  bool keeps_state_;
  std::string fields_;  ///< Of the GraphProto, encoded.
  std::int64_t names_ = 0;
  std::int64_t state_size_ = 0;
  std::vector<OnnxValue::Operand> next_state_;
};

}  // namespace flowrun
