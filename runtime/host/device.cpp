#include "runtime/host/device.h"

#include <ATen/Context.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <charconv>
#include <filesystem>
#include <iostream>
#include <set>
#include <stdexcept>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/cuda/module.h"
#include "runtime/installation.h"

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

Device open_gpu(size_t first, const Ranks::Place& place) {
  const CudaModule& cuda = cuda_module();
  const std::vector<std::string> gpus = cuda.describe_gpus();
  if (first >= gpus.size()) {
    throw std::runtime_error(fmt::format("the last GPU is cuda:{}", gpus.size() - 1));
  }
  const size_t index = place.gpu_is_bound && gpus.size() == 1 ? 0 : first + place.local_rank;
  if (index >= gpus.size()) {
    throw InputError(fmt::format(
        "rank {} needs cuda:{}, but the last GPU is cuda:{}; start one rank for each GPU, or give "
        "--device cpu",
        place.rank, index, gpus.size() - 1));
  }
  cuda.use_gpu(static_cast<int>(index));
  return {c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(index)),
          fmt::format("cuda:{} ({})", index, gpus[index])};
}

/// Says each of LibTorch's warnings once, where some would come at every step.
class WarningsOnce final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    // Weights are separate tensors on purpose, and cuDNN's copy of them costs microseconds.
    if (warning.msg().starts_with("RNN module weights are not part of single contiguous")) return;
    if (said_.insert(warning.msg()).second) std::cerr << "warning: " + warning.msg() + '\n';
  }

 private:
  std::set<std::string> said_;
};

}  // namespace

const CudaModule& cuda_module() {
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

Device select_device(std::string_view request, const Ranks::Place& place) {
  if (request == "cpu" || (request.empty() && !has_nvidia_driver())) return {c10::kCPU, "cpu"};
  const size_t index = request.empty() ? 0 : requested_gpu(request);
  try {
    return open_gpu(index, place);
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& reason) {
    if (request.empty()) return {c10::kCPU, fmt::format("cpu (no CUDA: {})", reason.what())};
    throw InputError(fmt::format("cannot use device '{}': {} (--device cpu needs no GPU)", request,
                                 reason.what()));
  }
}

void choose_kernels(const RunSettings& settings, at::Device device, bool trains) {
  at::Context& torch = at::globalContext();
  if (device.is_cuda()) {
    torch.setAllowTF32CuBLAS(settings.tf32);
    torch.setAllowTF32CuDNN(settings.tf32);
    torch.setBenchmarkCuDNN(trains && !settings.deterministic);
    torch.setDeterministicCuDNN(settings.deterministic);
  }
  torch.setDeterministicAlgorithms(settings.deterministic, /*warn_only=*/false);
  torch.setDeterministicFillUninitializedMemory(false);
  if (settings.deterministic) ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  static WarningsOnce warnings;
  c10::WarningUtils::set_warning_handler(&warnings);
}

}  // namespace flowrun
