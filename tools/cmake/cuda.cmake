# The CUDA module, which runtime/host/device.cpp loads from beside the engine when there is a driver.
option(FLOWRUN_CUDA "Build the CUDA module if LibTorch and the toolkit allow it" ON)

# Sets `result` to why the module cannot be built, or to nothing.
function(flowrun_device_cuda_obstacle result)
  if(NOT FLOWRUN_CUDA)
    set(${result} "FLOWRUN_CUDA is off" PARENT_SCOPE)
    return()
  endif()
  if(NOT EXISTS "${FLOWRUN_TORCH}/lib/libc10_cuda.so")
    set(${result} "this LibTorch is CPU-only" PARENT_SCOPE)
    return()
  endif()
  file(STRINGS "${FLOWRUN_TORCH}/lib/libc10_cuda.so" runtime REGEX "^libcudart.*\\.so\\.[0-9]+")
  string(REGEX MATCH "\\.so\\.([0-9]+)" runtime "${runtime}")
  set(major "${CMAKE_MATCH_1}")
  find_package(CUDAToolkit QUIET)
  if(NOT CUDAToolkit_FOUND)
    set(${result} "no CUDA ${major} toolkit was found" PARENT_SCOPE)
  elseif(NOT CUDAToolkit_VERSION_MAJOR EQUAL major)
    set(${result} "LibTorch needs a CUDA ${major} toolkit, not ${CUDAToolkit_VERSION}" PARENT_SCOPE)
  elseif(NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(${result} "the CUDA toolkit has no nvcc" PARENT_SCOPE)
  else()
    set(${result} "" PARENT_SCOPE)
  endif()
endfunction()

set(stub_driver "${PROJECT_BINARY_DIR}/stub_driver.so")
file(REMOVE "${stub_driver}")

flowrun_device_cuda_obstacle(obstacle)
if(obstacle)
  message(STATUS "Building without CUDA: ${obstacle}")
  file(REMOVE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libflowrun_device_cuda.so")
  return()
endif()
message(STATUS "Building with CUDA")

add_library(flowrun_device_cuda MODULE)
flowrun_sources(flowrun_device_cuda runtime/cuda)
# One small kernel needs no more than this. It has code for every major architecture, and PTX for
# later ones. Without fused multiply-adds, it draws the CPU's bits.
set(kernel ${PROJECT_SOURCE_DIR}/runtime/cuda/draw_kernel.cu)
add_custom_command(OUTPUT draw_kernel.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c ${kernel} -o draw_kernel.o -I${PROJECT_SOURCE_DIR}
          -std=c++17 -O2 -arch=all-major -fmad=false -allow-unsupported-compiler -Xcompiler=-fPIC
  DEPENDS ${kernel} runtime/cuda/draw_kernel.h runtime/values/draws.h VERBATIM)
target_sources(flowrun_device_cuda PRIVATE ${PROJECT_BINARY_DIR}/draw_kernel.o)
target_include_directories(flowrun_device_cuda PRIVATE ${PROJECT_SOURCE_DIR})
# Nothing names a symbol of torch_cuda: loading it is what registers the CUDA kernels.
target_link_options(flowrun_device_cuda PRIVATE LINKER:--no-as-needed)
target_link_libraries(flowrun_device_cuda PRIVATE flowrun::torch fmt::fmt CUDA::cudart
  "${FLOWRUN_TORCH}/lib/libtorch_cuda.so" "${FLOWRUN_TORCH}/lib/libc10_cuda.so")
add_dependencies(flowrun_engine flowrun_device_cuda)

# NCCL's header must be the one that LibTorch was built with, which pip puts beside it.
find_path(nccl_headers nccl.h NO_CACHE
          HINTS "${FLOWRUN_TORCH}/../nvidia/nccl/include" ${CUDAToolkit_INCLUDE_DIRS})
if(nccl_headers)
  message(STATUS "Building with NCCL: ${nccl_headers}")
  target_include_directories(flowrun_device_cuda SYSTEM BEFORE PRIVATE ${nccl_headers})
  target_compile_definitions(flowrun_device_cuda PRIVATE USE_C10D_NCCL)
else()
  message(STATUS "Building without NCCL: nccl.h was not found")
endif()

# Lets the tests load the module on a machine without a driver.
if(CUDA_cuda_driver_LIBRARY MATCHES "/stubs/")
  file(CREATE_LINK "${CUDA_cuda_driver_LIBRARY}" "${stub_driver}" SYMBOLIC)
endif()
