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

include(${CMAKE_CURRENT_LIST_DIR}/import_torch.cmake)

# A conda LibTorch brings a second TBB, which would hide the one we compile against. A link to ours
# beside the engine is found before it.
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
