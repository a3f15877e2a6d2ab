#include "runtime/device.h"

#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <charconv>
#include <filesystem>
#include <stdexcept>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/cuda/module.h"
#include "runtime/extend/installation.h"

namespace flowrun {
namespace {

/// N for "cuda:N", 0 for "cuda".
size_t requested_gpu(std::string_view request) {
  if (request == "cuda") return 0;
  constexpr std::string_view prefix = "cuda:";
  if (request.starts_with(prefix)) {
    size_t index = 0;
    const char* end = request.data() + request.size();
    const auto [stop, error] = std::from_chars(request.data() + prefix.size(), end, index);
    if (error == std::errc() && stop == end) return index;
  }
  throw InputError(fmt::format("unknown device '{}'; use cpu, cuda or cuda:N", printable(request)));
}

bool has_nvidia_driver() { return ::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

/// The folder of the shared library that defines a function.
template <typename Function>
std::filesystem::path library_folder(Function* function) {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(function), &library) == 0) return {};
  return std::filesystem::path(library.dli_fname).parent_path();
}

/// Throws std::runtime_error with the reason. The library stays loaded for good.
const CudaModule& load_cuda_module() {
  if (!has_nvidia_driver()) throw std::runtime_error("no NVIDIA driver is installed");
  if (!std::filesystem::exists(library_folder(&c10::GetCPUAllocator) / "libtorch_cuda.so")) {
    throw std::runtime_error("this LibTorch is CPU-only; build with LIBTORCH=<a CUDA LibTorch>");
  }
  const auto file = engine_folder() / "libflowrun_cuda.so";
  if (!std::filesystem::exists(file)) {
    throw std::runtime_error(
        "flowrun was built without a CUDA toolkit that matches its LibTorch; install one, remove "
        "the build folder and build again");
  }
  void* library = ::dlopen(file.c_str(), RTLD_LAZY);
  void* entry = library != nullptr ? ::dlsym(library, "flowrun_cuda_module") : nullptr;
  if (entry == nullptr) throw std::runtime_error(::dlerror());
  return *reinterpret_cast<decltype(&flowrun_cuda_module)>(entry)();
}

Device open_gpu(size_t index) {
  const CudaModule& cuda = load_cuda_module();
  const std::vector<std::string> gpus = cuda.describe_gpus();
  if (index >= gpus.size()) {
    throw std::runtime_error(fmt::format("the last GPU is cuda:{}", gpus.size() - 1));
  }
  cuda.use_gpu(static_cast<int>(index));
  return {c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(index)),
          fmt::format("cuda:{} ({})", index, gpus[index])};
}

}  // namespace

Device select_device(std::string_view request) {
  if (request == "cpu" || (request.empty() && !has_nvidia_driver())) return {c10::kCPU, "cpu"};
  const size_t index = request.empty() ? 0 : requested_gpu(request);
  try {
    return open_gpu(index);
  } catch (const std::runtime_error& reason) {
    if (request.empty()) return {c10::kCPU, fmt::format("cpu (no CUDA: {})", reason.what())};
    throw InputError(fmt::format("cannot use device '{}': {} (--device cpu needs no GPU)", request,
                                 reason.what()));
  }
}

}  // namespace flowrun
