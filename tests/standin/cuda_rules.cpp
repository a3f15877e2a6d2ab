#include "tests/standin/cuda_rules.h"

#include <set>
#include <string>

#include "tests/standin/counters.h"
#include "tests/standin/streams.h"

namespace flowrun::standin {
namespace {

std::vector<at::Tensor> tensors_in(const c10::IValue& argument) {
  std::vector<at::Tensor> tensors;
  if (argument.isTensor() && argument.toTensor().defined()) tensors.push_back(argument.toTensor());
  if (!argument.isList()) return tensors;
  for (const c10::IValue& element : argument.toListRef())
    std::ranges::move(tensors_in(element), std::back_inserter(tensors));
  return tensors;
}

/// One tensor without axes may stay on the host, and goes to the kernel as a number.
bool takes_a_host_number(const c10::OperatorHandle& op, const std::string& argument) {
  static const std::set<std::string> others = {"aten::fill_", "aten::masked_fill_",
                                               "aten::floor_divide", "aten::_index_put_impl_",
                                               "aten::index_fill_"};
  static const std::set<std::string> never = {"aten::clamp", "aten::clamp_", "aten::where"};
  const std::string& name = op.schema().name();
  if (name == "aten::addcmul" || name == "aten::addcmul_") return argument == "tensor2";
  if (name == "aten::lerp" || name == "aten::lerp_") return argument == "weight";
  return (op.hasTag(at::Tag::pointwise) && !never.contains(name)) || others.contains(name);
}

}  // namespace

void apply_cuda_rules(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments) {
  const std::string& name = op.schema().name();
  const bool indexes = name == "aten::index" || name == "aten::_index_put_impl_";
  bool waits = !indexes && (op.hasTag(at::Tag::data_dependent_output) ||
                            op.hasTag(at::Tag::dynamic_output_shape));
  int host_numbers = 0;
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    const c10::Argument& declared = op.schema().arguments()[place];
    const bool is_index = indexes && declared.name() == "indices";
    for (const at::Tensor& tensor : tensors_in(arguments[place])) {
      if (is_index && tensor.scalar_type() == at::kBool) waits = true;
      if (!tensor.is_cpu()) continue;
      if (is_index || (name == "aten::where" && tensor.dim() == 0)) {
        count_upload(static_cast<std::int64_t>(tensor.nbytes()));
        waits = true;
        continue;
      }
      TORCH_CHECK(tensor.dim() == 0 && declared.alias_info() == nullptr &&
                      takes_a_host_number(op, declared.name()) && ++host_numbers == 1,
                  "Expected all tensors to be on the same device, but the argument '",
                  declared.name(), "' of ", name, " is on cpu, and others are on ",
                  current_device());
    }
  }
  if (waits) count_wait(name.c_str());
}

}  // namespace flowrun::standin
