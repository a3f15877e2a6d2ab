# Lets plugins be built against the build folder, with find_package(flowrun).
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/flowrun)

# `headers` is the include folder; a relative one starts at lib/.
function(flowrun_write_config folder headers)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/flowrunConfig.cmake.in
                 ${folder}/flowrunConfig.cmake @ONLY)
endfunction()

flowrun_write_config(${package_folder} ${PROJECT_SOURCE_DIR})
write_basic_package_version_file(${package_folder}/flowrunConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
foreach(script find_torch import_torch)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${script}.cmake ${package_folder} COPYONLY)
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake)
flowrun_public_headers(public_headers ${PROJECT_SOURCE_DIR})
add_custom_command(OUTPUT ${package_folder}/stamp.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${package_folder}/stamp.cpp -P ${CMAKE_CURRENT_LIST_DIR}/stamp.cmake
  DEPENDS ${public_headers} ${CMAKE_CURRENT_LIST_DIR}/stamp.cmake VERBATIM)
set_source_files_properties(${package_folder}/stamp.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_sources(flowrun_engine PRIVATE ${package_folder}/stamp.cpp)
