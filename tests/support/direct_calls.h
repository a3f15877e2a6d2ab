#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/registry.h"

// Builds and calls one registered model or node, without a graph file.
namespace flowrun::test {

using PortValues = std::map<std::string, Value>;

/// The declared defaults, overridden by `given`. Of two entries with one key the later wins.
Options options_with(const std::vector<OptionSpec>& declared, const Literal::Table& given);

/// What the `check` of a node or model type says about these options, one complaint a line.
std::string reported_errors(const std::string& type, const Literal::Table& options,
                            const std::vector<std::string>& wires = {});

/// Holds the tensors of layers that are tested alone.
class LayerHost : public Model {
 public:
  void call(MethodCall& /*call*/) override {}
  [[nodiscard]] Scope scope() { return {*this, Random(1)}; }
};

class DirectModel {
 public:
  DirectModel(const std::string& type, const Literal::Table& options, std::uint64_t seed = 1);

  [[nodiscard]] Model& model() const { return *model_; }
  PortValues call(const std::string& method, std::vector<NamedValue> inputs, bool training = false);

  /// How many numbers the tensors of this role hold whose names start with `prefix`.
  [[nodiscard]] std::int64_t count(ModelTensor::Role role, const std::string& prefix = "") const;
  /// The gradient of `loss` for each parameter, by name; undefined for one that is not used.
  [[nodiscard]] TensorMap gradients(const Tensor& loss) const;

 private:
  const ModelSpec* spec_;
  Random random_;
  std::unique_ptr<Model> model_;
};

/// A node in a flow that trains.
class DirectNode {
 public:
  /// `planned` gives what planning would: the wires, the lane, whether to retain the tape.
  DirectNode(const std::string& type, const Literal::Table& options, GraphNode planned = {});

  [[nodiscard]] Node& node() const { return *node_; }
  [[nodiscard]] Session& session() { return session_; }
  PortValues run(std::vector<NamedValue> inputs) { return turn(&Node::run, std::move(inputs)); }
  void start() { turn(&Node::start, {}); }
  PortValues finish() { return turn(&Node::finish, {}); }

 private:
  PortValues turn(void (Node::*part)(Call&), std::vector<NamedValue> inputs);

  Graph graph_;
  GraphFlow flow_;
  Session session_;
  std::unique_ptr<Node> node_;
};

/// The gradient of `output` for `input`. The tape stays.
Tensor gradient_of(const Tensor& output, const Tensor& input);

}  // namespace flowrun::test

/// Expects `statement` to throw an InputError whose message holds `text`. Needs gmock.
#define EXPECT_INPUT_ERROR(statement, text)          \
  EXPECT_THAT([&] { static_cast<void>(statement); }, \
              testing::ThrowsMessage<::flowrun::InputError>(testing::HasSubstr(text)))
