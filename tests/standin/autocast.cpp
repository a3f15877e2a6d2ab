#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <torch/library.h>

// CUDA's lists of what runs in 16 bits and what in float32, which differ from the CPU's.
namespace at::autocast {

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define FLOWRUN_LOWER(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FLOWRUN_FLOAT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FLOWRUN_FLOAT_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define FLOWRUN_WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(FLOWRUN_LOWER)
  AT_FORALL_FP32(FLOWRUN_FLOAT)
  AT_FORALL_FP32_SET_OPT_DTYPE(FLOWRUN_FLOAT_RESULT)
  AT_FORALL_PROMOTE(FLOWRUN_WIDEST)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
}

}  // namespace at::autocast
