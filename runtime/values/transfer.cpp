#include "runtime/transfer.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>

namespace flowrun {

Tensor to_device(const Tensor& tensor, at::Device device) {
  if (!device.is_cuda() || !tensor.is_cpu()) return tensor.to(device);
  // Pinning uses the thread's current GPU, which on a worker is the first one.
  const c10::DeviceGuard on_device(device);
  return tensor.contiguous().pin_memory().to(device, /*non_blocking=*/true);
}

Upload::Upload(const std::vector<Value>& values, at::Device device) : values_(values) {
  if (!device.is_cuda()) return;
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
