#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

class ActivityTracker;

/// The processes that take a run's steps together. This class is a process that works alone, and
/// `Group` joins several. Only the step's thread may talk to other ranks, and all ranks must make
/// the same calls in the same order.
class Ranks {
 public:
  struct Place {
    int rank = 0;
    int size = 1;
    int local_rank = 0;         ///< Among the ranks of its machine.
    bool gpu_is_bound = false;  ///< The scheduler may show each rank only its own GPU.
  };

  static Ranks& alone();
  virtual ~Ranks();

  /// True in a group, even in a group of one.
  [[nodiscard]] virtual bool grouped() const { return false; }
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] int rank() const { return place_.rank; }
  [[nodiscard]] int size() const { return place_.size; }
  /// Rank 0 alone writes and prints.
  [[nodiscard]] bool is_root() const { return rank() == 0; }
  [[nodiscard]] ActivityTracker& activity() { return *activity_; }

  /// Once, before any call below. Returns the name of the transport for tensors on the device.
  virtual std::string connect(at::Device /*device*/) { return {}; }

  /// These two work in place, and on a GPU do not make the host wait.
  virtual void all_reduce(const Tensor& /*tensor*/) {}
  virtual void broadcast(const Tensor& /*tensor*/) {}
  /// Sums a contiguous tensor while the caller goes on. Call the result before reading the tensor.
  [[nodiscard]] virtual std::function<void()> start_all_reduce(const Tensor& /*tensor*/) {
    return [] {};
  }
  /// In one exchange for each type and device among them.
  void broadcast_together(const std::vector<Tensor>& tensors);
  void all_reduce_together(const std::vector<Tensor>& tensors);
  virtual std::string broadcast_bytes(std::string bytes) { return bytes; }
  /// Every rank's message, in the order of the ranks.
  std::vector<nlohmann::json> all_gather(const nlohmann::json& message);

 protected:
  explicit Ranks(const Place& place);
  virtual std::vector<std::string> all_gather_bytes(const std::string& bytes) { return {bytes}; }

 private:
  Place place_;
  std::unique_ptr<ActivityTracker> activity_;
};

/// Unlike JSON's text, these bytes can hold any file name, and NaN.
std::string packed(const nlohmann::json& message);
nlohmann::json unpacked(const std::string& bytes);

}  // namespace flowrun
