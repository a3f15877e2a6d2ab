#include <ATen/detail/PrivateUse1HooksInterface.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "runtime/host/device_module.h"
#include "tests/standin/counters.h"
#include "tests/standin/kernels.h"
#include "tests/standin/memory.h"
#include "tests/standin/streams.h"

namespace flowrun::standin {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  [[nodiscard]] bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    return &pinned_allocator();
  }
};

/// In NCCL's place: the hosts exchange the device's memory.
class Exchange final : public c10d::Backend {
 public:
  explicit Exchange(c10::intrusive_ptr<c10d::Backend> of_hosts)
      : Backend(of_hosts->getRank(), of_hosts->getSize()), of_hosts_(std::move(of_hosts)) {}

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& options) override {
    std::vector<at::Tensor> lent = counted(tensors, "all_reduce");
    return of_hosts_->allreduce(lent, options);
  }

  c10::intrusive_ptr<c10d::Work> broadcast(std::vector<at::Tensor>& tensors,
                                           const c10d::BroadcastOptions& options) override {
    std::vector<at::Tensor> lent = counted(tensors, "broadcast");
    return of_hosts_->broadcast(lent, options);
  }

 private:
  static std::vector<at::Tensor> counted(const std::vector<at::Tensor>& tensors, const char* name) {
    count_launch(name);
    ++counters().collectives;
    counters().collective_bytes += static_cast<std::int64_t>(tensors.at(0).nbytes());
    return {on_host(tensors[0])};
  }

  c10::intrusive_ptr<c10d::Backend> of_hosts_;
};

class StandIn final : public DeviceModule {
 public:
  StandIn() {
    c10::register_privateuse1_backend("standin");
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    c10::SetAllocator(device_type, &device_allocator());
    register_kernels();
  }

  [[nodiscard]] c10::DeviceType type() const override { return device_type; }

  [[nodiscard]] std::vector<std::string> describe_devices() const override {
    return {device_count, "the CPU under CUDA's rules"};
  }

  void use_device(int index) const override {
    standin::use_device(static_cast<c10::DeviceIndex>(index));
    count_on_this_thread();
  }

  [[nodiscard]] Transport connect(const c10::intrusive_ptr<c10d::Backend>& of_hosts,
                                  const c10::intrusive_ptr<c10d::Store>& /*store*/,
                                  std::chrono::milliseconds /*timeout*/) const override {
    return {"Gloo in NCCL's place", c10::make_intrusive<Exchange>(of_hosts)};
  }

  void warn_of_waits(bool on) const override { counters().warns_of_waits = on; }

  [[nodiscard]] std::map<std::string, std::int64_t> counts() const override {
    const Counters& all = counters();
    return {{"launches", all.launches},
            {"waits", all.waits},
            {"upload_bytes", all.upload_bytes},
            {"collectives", all.collectives},
            {"collective_bytes", all.collective_bytes}};
  }

  [[nodiscard]] std::int64_t take_peak_bytes() const override { return standin::take_peak_bytes(); }
};

}  // namespace

}  // namespace flowrun::standin

const flowrun::DeviceModule* flowrun_device_module() {
  static const flowrun::standin::StandIn module;
  return &module;
}
