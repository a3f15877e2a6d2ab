#include "runtime/transfer.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>

namespace flowrun {

Tensor to_device(const Tensor& tensor, at::Device device) {
  if (device.is_cpu() || !tensor.is_cpu()) return tensor.to(device);
  if (tensor.dim() == 0 && !tensor.requires_grad())
    return at::full({}, tensor.item(), tensor.options().device(device));
  // Pinning uses the thread's current GPU, which on a worker is the first one.
  const c10::DeviceGuard on_device(device);
  return tensor.contiguous().pin_memory().to(device, /*non_blocking=*/true);
}

at::Device device_among(const std::vector<Tensor>& tensors) {
  const auto found = std::ranges::find_if_not(tensors, &Tensor::is_cpu);
  return found == tensors.end() ? at::kCPU : found->device();
}

std::vector<Tensor> on_one_device(std::vector<Tensor> tensors) {
  const at::Device device = device_among(tensors);
  for (Tensor& tensor : tensors) tensor = to_device(tensor, device);
  return tensors;
}

std::vector<Tensor> to_host(const std::vector<Tensor>& tensors) {
  // The allocator keeps pinned memory for good, so the copies pass through a little of it.
  constexpr std::size_t most_pinned = std::size_t{256} << 20U;
  const at::Device device = device_among(tensors);
  std::vector<Tensor> copies;
  while (copies.size() < tensors.size()) {
    const std::size_t first = copies.size();
    for (std::size_t pinned = 0; pinned < most_pinned && copies.size() < tensors.size();) {
      const Tensor& tensor = tensors[copies.size()];
      copies.push_back(
          tensor.contiguous().to(tensor.options().device(at::kCPU), /*non_blocking=*/true));
      pinned += tensor.is_cpu() ? 0 : tensor.nbytes();
    }
    if (device.is_cpu()) continue;
    c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
    for (std::size_t i = first; i < copies.size(); ++i) {
      if (!tensors[i].is_cpu()) copies[i] = copies[i].clone();
    }
  }
  return copies;
}

Upload::Upload(const std::vector<Value>& values, at::Device device) : values_(values) {
  if (device.is_cpu()) return;
  // One stream, because the allocator keeps its memory apart for each.
  static const c10::Stream copy_stream =
      c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
  const c10::StreamGuard on_copy_stream(copy_stream);
  for (Value& value : values_)
    value = value.map([&](const Tensor& tensor) { return to_device(tensor, device); });
  copied_.emplace(device.type()).record(copy_stream);
}

std::vector<Value> Upload::take() {
  if (copied_) {
    const at::Device device(copied_->device_type(), copied_->device_index());
    const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device);
    copied_->block(stream);
    for (Value& value : values_) {
      // Otherwise the next batch could take this memory while the step still reads it.
      value = value.map([&](const Tensor& tensor) {
        tensor.record_stream(stream);
        return tensor;
      });
    }
  }
  return std::move(values_);
}

}  // namespace flowrun
