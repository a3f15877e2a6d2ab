#include "runtime/host/device.h"

#include <ATen/Context.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <charconv>
#include <filesystem>
#include <iostream>
#include <map>
#include <set>
#include <stdexcept>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/host/device_module.h"
#include "runtime/installation.h"

namespace flowrun {
namespace {

struct DeviceName {
  std::string kind;
  size_t index = 0;
};

[[noreturn]] void throw_unknown_device(std::string_view request) {
  throw InputError(fmt::format("unknown device '{}'; use cpu, cuda or cuda:N", printable(request)));
}

DeviceName parse_device_name(std::string_view request) {
  DeviceName name{std::string(request.substr(0, request.find(':')))};
  if (name.kind.size() == request.size()) return name;
  const char* end = request.data() + request.size();
  const auto [stop, error] = std::from_chars(&request[name.kind.size()] + 1, end, name.index);
  if (error != std::errc() || stop != end) throw_unknown_device(request);
  return name;
}

std::map<c10::DeviceType, const DeviceModule*>& loaded_modules() {
  static std::map<c10::DeviceType, const DeviceModule*> modules;
  return modules;
}

std::filesystem::path module_file(const std::string& kind) {
  return engine_folder() / fmt::format("libflowrun_device_{}.so", kind);
}

bool has_nvidia_driver() { return ::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

/// The folder of the shared library that defines a function.
template <typename Function>
std::filesystem::path library_folder(Function* function) {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(function), &library) == 0) return {};
  return std::filesystem::path(library.dli_fname).parent_path();
}

void expect_cuda() {
  if (!has_nvidia_driver()) throw std::runtime_error("no NVIDIA driver is installed");
  if (!std::filesystem::exists(library_folder(&c10::GetCPUAllocator) / "libtorch_cuda.so")) {
    throw std::runtime_error("this LibTorch is CPU-only; build with LIBTORCH=<a CUDA LibTorch>");
  }
  if (!std::filesystem::exists(module_file("cuda"))) {
    throw std::runtime_error(
        "flowrun was built without a CUDA toolkit that matches its LibTorch; install one, remove "
        "the build folder and build again");
  }
}

/// The library stays loaded for good.
const DeviceModule& load_module(const std::string& kind) {
  if (kind == "cuda") expect_cuda();
  void* library = ::dlopen(module_file(kind).c_str(), RTLD_LAZY);
  void* entry = library != nullptr ? ::dlsym(library, "flowrun_device_module") : nullptr;
  if (entry == nullptr) throw std::runtime_error(::dlerror());
  const DeviceModule* module = reinterpret_cast<decltype(&flowrun_device_module)>(entry)();
  return *(loaded_modules()[module->type()] = module);
}

Device open_device(const DeviceName& first, const Ranks::Place& place) {
  const DeviceModule& module = load_module(first.kind);
  const std::vector<std::string> devices = module.describe_devices();
  const std::string last = fmt::format("the last device is {}:{}", first.kind, devices.size() - 1);
  if (first.index >= devices.size()) throw std::runtime_error(last);
  const size_t index =
      place.gpu_is_bound && devices.size() == 1 ? 0 : first.index + place.local_rank;
  if (index >= devices.size()) {
    throw InputError(fmt::format(
        "rank {} needs {}:{}, but {}; start one rank for each GPU, or give --device cpu",
        place.rank, first.kind, index, last));
  }
  module.use_device(static_cast<int>(index));
  return {c10::Device(module.type(), static_cast<c10::DeviceIndex>(index)),
          fmt::format("{}:{} ({})", first.kind, index, devices[index])};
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

const DeviceModule* module_of(at::Device device) {
  return device.is_cpu() ? nullptr : loaded_modules().at(device.type());
}

WithoutTuning::WithoutTuning() : tuned_before_(at::globalContext().benchmarkCuDNN()) {
  at::globalContext().setBenchmarkCuDNN(false);
}

WithoutTuning::~WithoutTuning() { at::globalContext().setBenchmarkCuDNN(tuned_before_); }

Device select_device(std::string_view request, const Ranks::Place& place) {
  if (request == "cpu" || (request.empty() && !has_nvidia_driver())) return {c10::kCPU, "cpu"};
  const DeviceName name = parse_device_name(request.empty() ? "cuda" : request);
  std::error_code no_such_name;
  if (name.kind != "cuda" && !std::filesystem::exists(module_file(name.kind), no_such_name))
    throw_unknown_device(request);
  try {
    return open_device(name, place);
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& reason) {
    if (request.empty()) return {c10::kCPU, fmt::format("cpu (no CUDA: {})", reason.what())};
    throw InputError(fmt::format("cannot use device '{}': {} (--device cpu needs no GPU)", request,
                                 reason.what()));
  }
}

std::vector<std::string> devices_for(const std::string& request, int group) {
  if (request == "cpu" || request.find(':') != std::string::npos) return {request};
  const std::string kind = request.empty() ? "cuda" : request;
  std::vector<std::string> names;
  try {
    const auto count = std::ssize(load_module(kind).describe_devices());
    for (int first = 0; first + group <= count; first += group)
      names.push_back(fmt::format("{}:{}", kind, first));
  } catch (const std::runtime_error&) {
    return {request};  // A run then takes the CPU, or says why it cannot have the device.
  }
  return names.empty() ? std::vector{request} : names;
}

void choose_kernels(const RunSettings& settings, at::Device device, bool trains) {
  at::Context& torch = at::globalContext();
  if (!device.is_cpu()) {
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
