#pragma once

#include <c10/core/InferenceMode.h>

#include <map>
#include <mutex>
#include <tuple>

#include "runtime/value.h"

namespace flowrun {

/// Tensors that are computed once for each key and device, and then shared by all threads.
template <class Key>
class ConstantCache {
 public:
  /// `make` returns the tensor on the CPU. Nobody may change the result in place.
  template <class Make>
  Tensor get(const Key& key, at::Device device, const Make& make) {
    const std::scoped_lock lock(mutex_);
    Tensor& tensor = tensors_[{key, device.type(), device.index()}];
    if (!tensor.defined()) {
      // Whoever asks first, a later caller may need to save the tensor for its backward.
      const c10::InferenceMode ordinary_tensors(false);
      tensor = make().to(device);
    }
    return tensor;
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<Key, at::DeviceType, at::DeviceIndex>, Tensor> tensors_;
};

}  // namespace flowrun
