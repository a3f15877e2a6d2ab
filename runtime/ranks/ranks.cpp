#include "runtime/ranks.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/ranks/activity.h"

namespace flowrun {
namespace {

void exchange_together(std::vector<Tensor> tensors,
                       const std::function<void(const Tensor&)>& exchange) {
  const at::NoGradGuard no_grad;
  while (!tensors.empty()) {
    const auto others =
        std::ranges::stable_partition(tensors, [first = tensors.front()](const Tensor& tensor) {
          return tensor.dtype() == first.dtype() && tensor.device() == first.device();
        });
    const std::vector<Tensor> alike(tensors.begin(), others.begin());
    const Tensor flat = at::flatten_dense_tensors(alike);
    exchange(flat);
    at::_foreach_copy_(alike, at::unflatten_dense_tensors(flat, alike));
    tensors.erase(tensors.begin(), others.begin());
  }
}

}  // namespace

Ranks::Ranks(const Place& place) : place_(place), activity_(std::make_unique<ActivityTracker>()) {}

Ranks::~Ranks() = default;

Ranks& Ranks::alone() {
  static Ranks ranks(Place{});
  return ranks;
}

void Ranks::broadcast_together(const std::vector<Tensor>& tensors) {
  if (grouped()) exchange_together(tensors, [this](const Tensor& flat) { broadcast(flat); });
}

void Ranks::all_reduce_together(const std::vector<Tensor>& tensors) {
  if (grouped()) exchange_together(tensors, [this](const Tensor& flat) { all_reduce(flat); });
}

std::vector<nlohmann::json> Ranks::all_gather(const nlohmann::json& message) {
  std::vector<nlohmann::json> messages;
  for (const std::string& bytes : all_gather_bytes(packed(message)))
    messages.push_back(unpacked(bytes));
  return messages;
}

std::string packed(const nlohmann::json& message) {
  std::string bytes;
  nlohmann::json::to_msgpack(message, bytes);
  return bytes;
}

nlohmann::json unpacked(const std::string& bytes) { return nlohmann::json::from_msgpack(bytes); }

}  // namespace flowrun
