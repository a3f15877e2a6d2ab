#include "runtime/ranks/group.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cstring>

#include "runtime/errors.h"
#include "runtime/host/device.h"
#include "runtime/host/device_module.h"
#include "runtime/ranks/activity.h"
#include "runtime/ranks/gloo.h"
#include "runtime/ranks/monitor.h"

namespace flowrun {
namespace {

using Backend = c10::intrusive_ptr<c10d::Backend>;
using Work = c10::intrusive_ptr<c10d::Work>;

/// Borrows the bytes.
Tensor as_byte_tensor(std::string& bytes) {
  return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte);
}

/// Tensors on a GPU go through NCCL, and all else through Gloo.
class Group final : public Ranks {
 public:
  Group(const Job& job, double timeout)
      : Ranks(job.place),
        job_(job),
        // The monitor's verdict says more than the transports' own errors, so it must come first.
        transport_timeout_(as_milliseconds(timeout + 60)),
        rendezvous_(
            job,
            is_root() && job.lead_hosts_store ? Rendezvous::Role::host : Rendezvous::Role::guest,
            timeout),
        monitor_(job, timeout, activity()) {}

  [[nodiscard]] bool grouped() const override { return true; }

  std::string connect(at::Device device) override {
    monitor_.count_call();
    gloo_ = open_gloo(rendezvous_.prefixed_store("gloo"), job_, transport_timeout_);
    if (device.is_cpu()) return "Gloo";
    DeviceModule::Transport transport =
        module_of(device)->connect(gloo_, rendezvous_.prefixed_store("device"), transport_timeout_);
    of_devices_ = std::move(transport.backend);
    return transport.name;
  }

  void all_reduce(const Tensor& tensor) override {
    in_place(tensor, [](c10d::Backend& to, std::vector<Tensor>& own) { return to.allreduce(own); });
  }

  std::function<void()> start_all_reduce(const Tensor& tensor) override {
    const Backend& backend = backend_for(tensor);
    std::vector<Tensor> own{tensor.view({-1})};
    monitor_.count_call();
    return [this, &backend, work = backend->allreduce(own)] { wait_for(backend, work); };
  }

  void broadcast(const Tensor& tensor) override {
    in_place(tensor, [](c10d::Backend& to, std::vector<Tensor>& own) { return to.broadcast(own); });
  }

  std::string broadcast_bytes(std::string bytes) override {
    const Tensor size = at::scalar_tensor(std::ssize(bytes), at::kLong);
    broadcast(size);
    bytes.resize(size.item<std::int64_t>());
    // Owned, since Gloo may still be at work when the end of the job unwinds this call.
    const Tensor shared = as_byte_tensor(bytes).clone();
    broadcast(shared);
    as_byte_tensor(bytes).copy_(shared);
    return bytes;
  }

  /// Waits for all ranks, so that none takes another's exit for its death.
  void leave() {
    activity().enter("its last lines");
    all_gather_bytes("");
    monitor_.stop();
    if (of_devices_) of_devices_->shutdown();
    try {
      gloo_->barrier()->wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): all work is done.
    }
  }

  [[noreturn]] void fail(const std::exception& error) {
    std::string message = plain_message(error);
    if (!is_root() && !message.starts_with("rank "))
      message = fmt::format("rank {}: {}", rank(), message);
    monitor_.end_job({.message = message, .status = exit_status_of(error)});
  }

 protected:
  /// Most messages fit a first round, which also tells all sizes.
  std::vector<std::string> all_gather_bytes(const std::string& bytes) override {
    constexpr std::size_t first_round = 4096;
    const std::size_t size = bytes.size();
    std::string framed(sizeof(size), '\0');
    std::memcpy(framed.data(), &size, sizeof(size));
    framed += bytes;

    std::vector<std::string> all = gather(framed, first_round);
    std::vector<std::size_t> sizes(all.size());
    for (std::size_t i = 0; i < all.size(); ++i)
      std::memcpy(&sizes[i], all[i].data(), sizeof(size));
    if (const std::size_t longest = sizeof(size) + std::ranges::max(sizes); longest > first_round)
      all = gather(framed, longest);
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = all[i].substr(sizeof(size), sizes[i]);
    return all;
  }

 private:
  std::vector<std::string> gather(std::string bytes, std::size_t size) {
    bytes.resize(size);
    std::vector<Tensor> own{as_byte_tensor(bytes).clone()};
    std::vector<std::vector<Tensor>> all{
        at::empty({this->size(), own[0].numel()}, at::kByte).unbind()};
    perform(gloo_, [&] { return gloo_->allgather(all, own); });
    std::vector<std::string> gathered;
    for (const Tensor& part : all[0])
      gathered.emplace_back(static_cast<const char*>(part.const_data_ptr()), size);
    return gathered;
  }

  void in_place(const Tensor& tensor, Work (*start)(c10d::Backend&, std::vector<Tensor>&)) {
    if (tensor.numel() == 0) return;
    const Backend& backend = backend_for(tensor);
    const Tensor dense = tensor.contiguous();
    std::vector<Tensor> own{dense.view({-1})};
    perform(backend, [&] { return start(*backend, own); });
    if (!dense.is_same(tensor)) tensor.copy_(dense);
  }

  [[nodiscard]] const Backend& backend_for(const Tensor& tensor) const {
    return tensor.is_cpu() ? gloo_ : of_devices_;
  }

  void perform(const Backend& backend, const std::function<Work()>& start) {
    monitor_.count_call();
    wait_for(backend, start());
  }

  /// With NCCL, it is the stream that waits.
  void wait_for(const Backend& backend, const Work& work) {
    if (backend == gloo_) {
      const auto done = std::make_shared<std::atomic<bool>>(false);
      work->getFuture()->addCallback([this, done](c10::ivalue::Future& /*future*/) {
        *done = true;
        monitor_.wake();
      });
      monitor_.wait_for_ranks([&] { return done->load(); });
    }
    try {
      work->wait();
    } catch (const std::exception& error) {
      monitor_.wait_for_cause(plain_message(error));
    }
  }

  Job job_;
  std::chrono::milliseconds transport_timeout_;
  Rendezvous rendezvous_;
  Monitor monitor_;
  Backend gloo_;
  Backend of_devices_;
};

}  // namespace

int work_in_group(const Job& job, double timeout, const std::function<int(Ranks&)>& work) {
  Job attempt = job;
  if (!job.lead_hosts_store && !job.launched_by_flowrun) {
    attempt.attempt =
        Rendezvous(job, Rendezvous::Role::guest, timeout).agree_on_attempt(job.place, timeout);
  }
  Group group(attempt, timeout);
  try {
    const int status = work(group);
    group.leave();
    return status;
  } catch (const std::exception& error) {
    group.fail(error);
  }
}

}  // namespace flowrun
