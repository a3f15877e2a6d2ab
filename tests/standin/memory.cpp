#include "tests/standin/memory.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>
#include <map>
#include <mutex>

#include "tests/standin/streams.h"

namespace flowrun::standin {
namespace {

/// Blocks of memory by their addresses.
class Ledger {
 public:
  void add(const void* data, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (blocks_.insert({data, bytes})->first != nullptr && blocks_.count(data) == 1)
      held_ += static_cast<std::int64_t>(bytes);
    peak_ = std::max(peak_, held_);
  }

  void remove(const void* data) {
    const std::scoped_lock lock(mutex_);
    const auto block = blocks_.find(data);
    if (data != nullptr && blocks_.count(data) == 1)
      held_ -= static_cast<std::int64_t>(block->second);
    blocks_.erase(block);
  }

  bool holds(const void* data) {
    const std::scoped_lock lock(mutex_);
    return blocks_.contains(data);
  }

  std::int64_t take_peak() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(peak_, held_);
  }

 private:
  std::mutex mutex_;
  std::multimap<const void*, std::size_t> blocks_;
  std::int64_t held_ = 0;
  std::int64_t peak_ = 0;
};

/// Keeps memory alive under another label, and in that label's ledger if it has one.
struct Loan {
  c10::Storage owner;
  Ledger* ledger;
  const void* data;
};

c10::DataPtr borrow(const c10::Storage& owner, c10::Device device, Ledger* ledger) {
  void* const data = owner.mutable_data();
  if (ledger != nullptr) ledger->add(data, owner.nbytes());
  const auto give_back = [](void* context) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(context));
    if (loan->ledger != nullptr) loan->ledger->remove(loan->data);
  };
  return {data, new Loan{owner, ledger, data}, give_back, device};
}

struct LendingAllocator final : c10::Allocator {
  explicit LendingAllocator(bool of_device) : of_device(of_device) {}

  c10::DataPtr allocate(std::size_t bytes) override {
    const c10::Storage owner(c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator());
    return borrow(owner, of_device ? current_device() : c10::kCPU, &ledger);
  }

  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    std::memcpy(target, source, bytes);
  }

  bool of_device;
  Ledger ledger;
};

// Never destroyed, since static tensors elsewhere outlive this library's statics.
LendingAllocator& lender(bool of_device) {
  static auto* const for_device = new LendingAllocator(true);
  static auto* const for_host = new LendingAllocator(false);
  return of_device ? *for_device : *for_host;
}

at::Tensor relabelled(const at::Tensor& tensor, bool to_device) {
  const c10::Storage& owner = tensor.storage();
  c10::Storage storage(c10::Storage::use_byte_size_t(), owner.nbytes(),
                       to_device ? borrow(owner, current_device(), &lender(true).ledger)
                                 : borrow(owner, c10::kCPU, nullptr),
                       to_device ? &device_allocator() : c10::GetCPUAllocator(),
                       /*resizable=*/true);
  at::Tensor result = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage),
      c10::DispatchKeySet(to_device ? c10::DispatchKey::PrivateUse1 : c10::DispatchKey::CPU),
      tensor.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                      tensor.storage_offset());
  result._set_conj(tensor.is_conj());
  result._set_neg(tensor.is_neg());
  return result;
}

}  // namespace

c10::Allocator& device_allocator() { return lender(true); }

c10::Allocator& pinned_allocator() { return lender(false); }

bool is_pinned(const void* data) { return lender(false).ledger.holds(data); }

std::int64_t take_peak_bytes() { return lender(true).ledger.take_peak(); }

at::Tensor on_host(const at::Tensor& tensor) { return relabelled(tensor, /*to_device=*/false); }

at::Tensor on_device(const at::Tensor& tensor) { return relabelled(tensor, /*to_device=*/true); }

}  // namespace flowrun::standin
