# Imports LibTorch by hand, because its own CMake package fails on a CUDA build without the toolkit.
set(LIBTORCH "$ENV{LIBTORCH}" CACHE PATH "LibTorch: the folder that holds include/ and lib/")

add_library(flowrun::torch INTERFACE IMPORTED)
target_include_directories(flowrun::torch INTERFACE ${LIBTORCH}/include)
target_link_libraries(flowrun::torch INTERFACE
  ${LIBTORCH}/lib/libtorch_cpu.so ${LIBTORCH}/lib/libc10.so)
