#include "tests/support/direct_calls.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tests/support/device.h"

namespace flowrun::test {
namespace {

std::vector<std::string> declared_names(const std::vector<PortSpec>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortSpec& port : ports) names.push_back(port.name);
  return names;
}

PortValues port_values(Ports& ports) {
  PortValues values;
  for (std::size_t port = 0; port < ports.outputs().size(); ++port) {
    values.emplace(ports.output_names()[port], ports.outputs()[port]);
  }
  return values;
}

}  // namespace

Options options_with(const std::vector<OptionSpec>& declared, const Literal::Table& given) {
  Literal::Table values;
  for (const OptionSpec& option : declared) values.push_back({option.name, option.default_value});
  for (const Literal::Entry& entry : given) {
    const auto found = std::ranges::find(values, entry.key, &Literal::Entry::key);
    if (found == values.end()) throw std::invalid_argument("there is no option " + entry.key);
    found->value = entry.value;
  }
  return {.values = values};
}

std::string reported_errors(const std::string& type, const Literal::Table& options,
                            const std::vector<std::string>& wires) {
  std::string said;
  const auto check = [&](const auto& spec) {
    spec.check(options_with(spec.options, options), wires,
               [&](const std::string&, const std::string& message, const std::string&) {
                 said += message + "\n";
               });
  };
  const Catalog& catalog = Registry::instance().catalog;
  if (catalog.models.contains(type)) {
    check(catalog.models.at(type));
  } else {
    check(catalog.nodes.at(type));
  }
  return said;
}

DirectModel::DirectModel(const std::string& type, const Literal::Table& options, std::uint64_t seed)
    : spec_(&Registry::instance().catalog.models.at(type)),
      random_(seed),
      model_(Registry::instance().models.at(type)(options_with(spec_->options, options), random_)) {
}

PortValues DirectModel::call(const std::string& method, std::vector<NamedValue> inputs,
                             bool training) {
  const auto declared = std::ranges::find(spec_->methods, method, &MethodSpec::name);
  if (declared == spec_->methods.end()) throw std::invalid_argument("there is no method " + method);
  const std::vector<std::string> names = declared_names(declared->outputs);
  Ports ports(std::move(inputs), names);
  MethodCall call{.method = method, .ports = ports, .training = training, .random = random_};
  model_->call(call);
  return port_values(ports);
}

std::int64_t DirectModel::count(ModelTensor::Role role, const std::string& prefix) const {
  std::int64_t numbers = 0;
  for (const ModelTensor& entry : model_->tensors()) {
    if (entry.role == role && entry.name.starts_with(prefix)) numbers += entry.tensor.numel();
  }
  return numbers;
}

TensorMap DirectModel::gradients(const Tensor& loss) const {
  const std::vector<Tensor> in_order =
      torch::autograd::grad({loss}, model_->parameters(), {}, /*retain_graph=*/true,
                            /*create_graph=*/false, /*allow_unused=*/true);
  TensorMap by_name;
  for (const ModelTensor& entry : model_->tensors()) {
    if (entry.role != ModelTensor::Role::parameter) continue;
    by_name.emplace(entry.name, in_order.at(by_name.size()));
  }
  return by_name;
}

DirectNode::DirectNode(const std::string& type, const Literal::Table& options, GraphNode planned)
    : session_(graph_, {}, test_device()) {
  GraphNode& node = flow_.nodes.emplace_back(std::move(planned));
  node.spec = &Registry::instance().catalog.nodes.at(type);
  node.options = options_with(node.spec->options, options);
  node.outputs = declared_names(node.spec->outputs);
  node_ = Registry::instance().nodes.at(type)(session_.setup_for(flow_, node, Random(1)));
}

PortValues DirectNode::turn(void (Node::*part)(Call&), std::vector<NamedValue> inputs) {
  const Pass pass{.session = &session_, .flow = &flow_, .training = true};
  Frame frame(pass, 0);
  Call call(Ports(std::move(inputs), flow_.nodes.front().outputs), frame, Random(1), /*due=*/true);
  (*node_.*part)(call);
  return port_values(call);
}

Tensor gradient_of(const Tensor& output, const Tensor& input) {
  return torch::autograd::grad({output}, {input}, {}, /*retain_graph=*/true).front();
}

}  // namespace flowrun::test
