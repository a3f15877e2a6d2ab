# Imports LibTorch by hand, because its own CMake package fails on a CUDA build without the toolkit.
# Defines the target flowrun::torch from FLOWRUN_TORCH. Plugins' builds read this file too.

# LibTorch's include folder also holds other libraries (fmt; under conda, anything), which would
# shadow the ones we link. So the compiler sees only links to LibTorch's own headers. The folder
# is named after the LibTorch, so that changing it rebuilds everything.
string(MD5 torch_id "${FLOWRUN_TORCH}")
string(SUBSTRING ${torch_id} 0 8 torch_id)
set(torch_headers "${PROJECT_BINARY_DIR}/torch-${torch_id}")
file(MAKE_DIRECTORY "${torch_headers}")
foreach(folder ATen c10 caffe2 torch)
  file(CREATE_LINK "${FLOWRUN_TORCH}/include/${folder}" "${torch_headers}/${folder}" SYMBOLIC)
endforeach()

add_library(flowrun::torch INTERFACE IMPORTED)
target_include_directories(flowrun::torch INTERFACE
  "${torch_headers}" "${torch_headers}/torch/csrc/api/include")
target_compile_definitions(flowrun::torch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
target_link_libraries(flowrun::torch INTERFACE
  "${FLOWRUN_TORCH}/lib/libtorch_cpu.so" "${FLOWRUN_TORCH}/lib/libc10.so")

# A conda LibTorch brings a newer C++ library, which it needs.
if(EXISTS "${FLOWRUN_TORCH}/lib/libstdc++.so.6")
  target_link_libraries(flowrun::torch INTERFACE "${FLOWRUN_TORCH}/lib/libstdc++.so.6")
endif()
