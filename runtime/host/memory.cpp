#include "runtime/host/memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/host/block_heap.h"

namespace flowrun {
namespace {

/// The machine's memory, or none under `ulimit -v`, which counts addresses that are only reserved.
std::size_t tensor_heap_capacity() {
  rlimit addresses{};
  if (::getrlimit(RLIMIT_AS, &addresses) != 0 || addresses.rlim_cur != RLIM_INFINITY) return 0;
  return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
}

/// Keeps large tensors apart from small objects. In the C heap, those settle between the large
/// blocks and keep the gaps from joining.
class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    constexpr std::size_t large = std::size_t{16} << 10;
    void* data = bytes >= large ? heap().take(bytes) : nullptr;
    if (data == nullptr) data = c10::alloc_cpu(bytes);
    return {data, data, &release, c10::DeviceType::CPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  /// Never destroyed: static tensors are freed after this file's statics would be.
  static BlockHeap& heap() {
    static auto* const heap = new BlockHeap(tensor_heap_capacity());
    return *heap;
  }

  static void release(void* data) {
    if (heap().owns(data)) {
      heap().give_back(data);
    } else {
      c10::free_cpu(data);
    }
  }
};

}  // namespace

void keep_freed_memory() {
  static auto* const allocator = new TensorAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
  // For small tensors, and for the scratch memory of decoders and math libraries.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

}  // namespace flowrun
