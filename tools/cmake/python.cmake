# The module behind `type = "python"`. It embeds the Python that owns the LibTorch in use.
option(FLOWRUN_PYTHON "Build the module for Python models if LibTorch comes from a Python" ON)

if(FLOWRUN_PYTHON AND EXISTS "${FLOWRUN_TORCH}/lib/libtorch_python.so"
   AND FLOWRUN_TORCH MATCHES "^(.*)/lib(64)?/(python3[.0-9]*)/[a-z]+-packages/torch$")
  unset(Python3_EXECUTABLE CACHE)
  find_program(Python3_EXECUTABLE ${CMAKE_MATCH_3} HINTS "${CMAKE_MATCH_1}/bin" NO_CACHE)
  find_package(Python3 QUIET COMPONENTS Interpreter Development.Embed)
endif()
if(NOT Python3_Development.Embed_FOUND OR NOT Python3_LIBRARIES MATCHES "[.]so")
  message(STATUS "Building without Python models: they need FLOWRUN_PYTHON, the LibTorch of a "
                 "Python environment, and that Python's headers and shared library")
  file(REMOVE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libflowrun_python.so")
  return()
endif()
message(STATUS "Building with Python models: ${Python3_EXECUTABLE}")

set(embedded nodes/python/embedded)
set(pybind_headers "${torch_headers}-python")
file(MAKE_DIRECTORY "${pybind_headers}")
file(CREATE_LINK "${FLOWRUN_TORCH}/include/pybind11" "${pybind_headers}/pybind11" SYMBOLIC)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/flowrun_bridge)
file(GLOB bridge_files CONFIGURE_DEPENDS nodes/python/flowrun_bridge/*.py)
foreach(file IN LISTS bridge_files)
  configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/flowrun_bridge/ COPYONLY)
endforeach()

add_library(flowrun_python MODULE)
flowrun_sources(flowrun_python ${embedded})
target_include_directories(flowrun_python SYSTEM PRIVATE "${pybind_headers}")
target_compile_definitions(flowrun_python PRIVATE FLOWRUN_PYTHON="${Python3_EXECUTABLE}")
target_compile_options(flowrun_python PRIVATE -O1 -fvisibility=hidden)
target_link_libraries(flowrun_python PRIVATE flowrun_engine Python3::Python
  "${FLOWRUN_TORCH}/lib/libtorch_python.so")
