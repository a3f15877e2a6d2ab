#pragma once

#include <c10/core/Event.h>

#include <optional>
#include <vector>

#include "runtime/value.h"

// Copies to and from a GPU, through pinned memory. A plain `to` would make the host wait for the
// GPU.
namespace flowrun {

/// On the calling thread's stream.
Tensor to_device(const Tensor& tensor, at::Device device);

/// The first that is not the CPU, if there is one.
at::Device device_among(const std::vector<Tensor>& tensors);
/// Moves those on the host to the device of the others.
std::vector<Tensor> on_one_device(std::vector<Tensor> tensors);

/// Contiguous on the host, with one wait for many tensors. One that is so already is not copied.
std::vector<Tensor> to_host(const std::vector<Tensor>& tensors);

/// Values on their way to the device, on a stream of their own beside the step's.
class Upload {
 public:
  Upload() = default;
  /// From any thread.
  Upload(const std::vector<Value>& values, at::Device device);

  /// Makes the calling thread's stream wait for the copies; the host does not.
  std::vector<Value> take();

 private:
  std::vector<Value> values_;
  std::optional<c10::Event> copied_;
};

}  // namespace flowrun
