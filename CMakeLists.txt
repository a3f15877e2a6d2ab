cmake_minimum_required(VERSION 3.22)
project(flowrun VERSION 0.1.0 LANGUAGES CXX)

option(FLOWRUN_TESTS "Build the tests" ON)
option(FLOWRUN_UNITY "Compile each folder as one file, which makes a full build faster" ON)
set(FLOWRUN_APART "" CACHE STRING "Files that match this are compiled apart from their neighbours")
set(FLOWRUN_SANITIZE "" CACHE STRING "A sanitizer to build with, as tools/sanitize does")
option(FLOWRUN_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(FLOWRUN_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${FLOWRUN_SANITIZE})
  add_link_options(-fsanitize=${FLOWRUN_SANITIZE})
endif()

if(FLOWRUN_BUNDLE)
  include(tools/cmake/bundle.cmake)
else()
  include(tools/cmake/dependencies.cmake)
endif()
include(tools/cmake/torch.cmake)
include(tools/cmake/targets.cmake)

add_library(flowrun_core SHARED)
flowrun_sources(flowrun_core core)
target_include_directories(flowrun_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(flowrun_core PUBLIC fmt::fmt
  PRIVATE tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json PkgConfig::glib)

# Shared, so that node types register themselves and exist once in a process.
add_library(flowrun_engine SHARED)
flowrun_sources(flowrun_engine runtime nodes EXCEPT
  "/(runtime/cuda|python/embedded)/[^/]+$|[.]simd[.]cpp$"
  MERGE "nodes/(audio|kernels)")
target_link_libraries(flowrun_engine
  PUBLIC flowrun_core flowrun::torch nlohmann_json::nlohmann_json
  PRIVATE TBB::tbb PkgConfig::xxhash PkgConfig::sndfile PkgConfig::samplerate PkgConfig::soxr
          PkgConfig::codecs PkgConfig::images PkgConfig::containers PkgConfig::glib csv sentencepiece
          ${CMAKE_DL_LIBS})
# Gloo itself is inside LibTorch, whose packages lack its headers.
target_include_directories(flowrun_engine SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
target_include_directories(flowrun_engine SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
flowrun_precompile_torch(flowrun_engine)

include(tools/cmake/kernels.cmake)
include(tools/cmake/pages.cmake)
include(tools/cmake/cuda.cmake)
include(tools/cmake/standin.cmake)
include(tools/cmake/python.cmake)
include(tools/cmake/scripts.cmake)
include(tools/cmake/plugins.cmake)
include(tools/cmake/fuzz.cmake)

add_subdirectory(tools)
include(tools/cmake/install.cmake)

if(FLOWRUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
