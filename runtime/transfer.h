#pragma once

#include <c10/core/Event.h>

#include <optional>
#include <vector>

#include "runtime/value.h"

// Copies to a GPU, through pinned memory. A plain `to` would make the host wait for the GPU.
namespace flowrun {

/// On the calling thread's stream.
Tensor to_device(const Tensor& tensor, at::Device device);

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
