# Compiles each nodes/**/*.simd.cpp once for each instruction set, without LibTorch, and adds the
# objects to the engine. The narrower set comes first: where both builds hold a copy of one inline
# function, the linker keeps the first. On other CPUs the objects are linked but never run.
set(simd_flags_avx2 -mavx2 -mfma)
set(simd_flags_avx512 ${simd_flags_avx2} -mavx512f -mavx512dq -mavx512vl)

file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS nodes/*.simd.cpp)
foreach(set avx2 avx512)
  if(NOT simd_sources)
    break()
  endif()
  add_library(flowrun_${set} OBJECT ${simd_sources})
  target_include_directories(flowrun_${set} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(flowrun_${set} PRIVATE FLOWRUN_SIMD=${set})
  target_compile_options(flowrun_${set} PRIVATE -O2 -ffp-contract=fast -fvisibility=hidden
                         -Wno-psabi)
  flowrun_warnings(flowrun_${set})
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(flowrun_${set} PRIVATE ${simd_flags_${set}})
  endif()
  target_sources(flowrun_engine PRIVATE $<TARGET_OBJECTS:flowrun_${set}>)
endforeach()

# The generator's loop is left to the compiler to vectorize. Its bits must not depend on the CPU.
set_source_files_properties(runtime/values/draw_blocks.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-math-errno"
  COMPILE_DEFINITIONS "$<$<BOOL:${FLOWRUN_SANITIZE}>:FLOWRUN_SANITIZED>"
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
