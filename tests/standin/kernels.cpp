#include "tests/standin/kernels.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <set>

#include "tests/standin/counters.h"
#include "tests/standin/cuda_rules.h"
#include "tests/standin/memory.h"
#include "tests/standin/streams.h"

namespace flowrun::standin {
namespace {

/// A tensor of the device, and what stands for it in a CPU kernel.
struct Lent {
  at::Tensor original;
  at::Tensor alias;
};

/// `value`, with `change` applied to each tensor in it that is defined.
template <class Change>
c10::IValue with_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) list.set(i, with_tensors(list.get(i), change));
  return list;
}

/// A kernel may resize the tensor that it writes.
void follow_resizing(const Lent& lent) {
  c10::TensorImpl& original = *lent.original.unsafeGetTensorImpl();
  if (lent.alias.storage().data() != lent.original.storage().data())
    original.set_storage_keep_dtype(on_device(lent.alias).storage());
  if (lent.alias.sizes() != lent.original.sizes() ||
      lent.alias.strides() != lent.original.strides())
    original.set_sizes_and_strides(lent.alias.sizes(), lent.alias.strides(),
                                   lent.alias.storage_offset());
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto arguments = std::span(*stack).last(schema.arguments().size());
  apply_cuda_rules(op, arguments);
  static const std::set<std::string> without_launch = {"aten::resize_",
                                                       "aten::_local_scalar_dense"};
  if (!without_launch.contains(schema.name())) count_launch(schema.name().c_str());

  std::vector<Lent> written;
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    c10::IValue& argument = arguments[place];
    if (argument.isDevice()) argument = c10::Device(c10::kCPU);
    argument = with_tensors(argument, [&](const at::Tensor& tensor) {
      if (tensor.is_cpu()) return tensor;
      at::Tensor alias = on_host(tensor);
      if (schema.arguments()[place].alias_info() != nullptr) written.push_back({tensor, alias});
      return alias;
    });
  }
  {
    const at::AutoDispatchBelowADInplaceOrView no_tape;
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  }
  for (const Lent& lent : written) follow_resizing(lent);
  for (c10::IValue& result : std::span(*stack).last(schema.returns().size())) {
    result = with_tensors(result, [&](const at::Tensor& tensor) {
      const auto lent =
          std::ranges::find_if(written, [&](const Lent& one) { return one.alias.is_same(tensor); });
      return lent != written.end() ? lent->original : on_device(tensor);
    });
  }
}

/// The CPU's kernels for views touch no element, and so serve any device.
void run_as_view(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(size, &device_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(type), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(size, stride, &device_allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(type));
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool non_blocking) {
  if (source.numel() == 0) return target;
  if (source.is_cpu() || target.is_cpu()) {
    const at::Tensor& of_host = source.is_cpu() ? source : target;
    if (!non_blocking || !is_pinned(of_host.storage().data()))
      count_wait(source.is_cpu() ? "upload" : "download");
    if (source.is_cpu()) count_upload(static_cast<std::int64_t>(target.nbytes()));
  } else {
    count_launch(source.dtype() == target.dtype() ? "copy" : "cast");
  }
  const at::AutoDispatchBelowADInplaceOrView no_tape;
  on_host(target).copy_(on_host(source));
  return target;
}

/// `set_data` moves a model's tensors between the host and CUDA.
bool has_compatible_type(const at::Tensor& /*self*/, const at::Tensor& /*from*/) { return true; }

void record_stream(at::Tensor& /*tensor*/, at::Stream /*stream*/) {}

/// CUDA has one kernel for these, which the CPU composes of others.
bool is_one_kernel_on_cuda(const std::string& name) {
  return name == "aten::convolution" || name == "aten::convolution_backward" ||
         name.starts_with("aten::_foreach_");
}

}  // namespace

void register_kernels() {
  // Never destroyed, like the memory.
  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1,
                                   __FILE__, __LINE__);
  aten.impl("empty.memory_format", &empty);
  aten.impl("empty_strided", &empty_strided);
  aten.impl("_copy_from", &copy_from);
  aten.impl("_has_compatible_shallow_copy_type", &has_compatible_type);
  aten.impl("record_stream", &record_stream);

  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || name.getNamespace() != "aten" ||
        op->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1) ||
        !(op->hasKernelForDispatchKey(c10::DispatchKey::CPU) || is_one_kernel_on_cuda(name.name)))
      continue;
    const auto& results = op->schema().returns();
    const bool is_view = name.name == "aten::set_" || name.name == "aten::is_set_to" ||
                         (!results.empty() && results[0].alias_info() != nullptr &&
                          !results[0].alias_info()->isWrite());
    aten.impl(toString(name).c_str(),
              is_view ? torch::CppFunction::makeFromBoxedFunction<&run_as_view>()
                      : torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
  }
}

// These would resolve a conjugate or negative view by a copy, which comes back here without end.
TORCH_LIBRARY_IMPL(aten, Conjugate, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Negative, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

// flowrun's own operators, and whatever a plugin or Python adds later.
TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

}  // namespace flowrun::standin
