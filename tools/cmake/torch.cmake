# Imports LibTorch by hand, because its own CMake package fails on a CUDA build without the toolkit.
# Defines the target flowrun::torch, and FLOWRUN_TORCH: the folder that holds include/ and lib/.
include(${CMAKE_CURRENT_LIST_DIR}/find_torch.cmake)

set(LIBTORCH "$ENV{LIBTORCH}" CACHE PATH
    "A libtorch folder, a Python torch package or an environment that holds one")
flowrun_find_torch(FLOWRUN_TORCH)
if(NOT FLOWRUN_TORCH)
  message(FATAL_ERROR "LibTorch was not found. Run `make`, which installs it, or name yours with "
                      "-DLIBTORCH=<folder>.")
endif()
message(STATUS "LibTorch: ${FLOWRUN_TORCH}")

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
target_include_directories(flowrun::torch INTERFACE "${torch_headers}")
target_link_libraries(flowrun::torch INTERFACE
  "${FLOWRUN_TORCH}/lib/libtorch_cpu.so" "${FLOWRUN_TORCH}/lib/libc10.so")

# A conda LibTorch brings a newer C++ library, which it needs, and a second TBB, which would hide
# the one we compile against. A link to ours beside the engine is found before it.
if(EXISTS "${FLOWRUN_TORCH}/lib/libstdc++.so.6")
  target_link_libraries(flowrun::torch INTERFACE "${FLOWRUN_TORCH}/lib/libstdc++.so.6")
endif()
set(tbb_link "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtbb.so.12")
if(EXISTS "${FLOWRUN_TORCH}/lib/libtbb.so.12")
  get_target_property(tbb TBB::tbb LOCATION)
  get_target_property(tbb_configurations TBB::tbb IMPORTED_CONFIGURATIONS)
  file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  file(CREATE_LINK "${tbb}" "${tbb_link}" SYMBOLIC)
  foreach(configuration IN LISTS tbb_configurations)
    set_target_properties(TBB::tbb PROPERTIES IMPORTED_LOCATION_${configuration} "${tbb_link}")
  endforeach()
else()
  file(REMOVE "${tbb_link}")
endif()
