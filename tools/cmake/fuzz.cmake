# The fuzzer of tools/fuzz. It links only with FLOWRUN_FUZZ, but is always defined, for the linter.
add_executable(fuzz EXCLUDE_FROM_ALL)
flowrun_sources(fuzz tools/fuzz)
target_link_libraries(fuzz PRIVATE flowrun_engine)

if(FLOWRUN_FUZZ)
  set(sanitize -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -O1
               -gline-tables-only)
  target_compile_options(flowrun_core PRIVATE ${sanitize})
  target_compile_options(fuzz PRIVATE ${sanitize})
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)

  # Of the engine, only the parsers are instrumented.
  file(GLOB parsers nodes/corpus/manifest/*.cpp nodes/io/file_table.cpp nodes/io/names.cpp
                    nodes/io/segment.cpp nodes/io/tar.cpp nodes/io/samples.cpp
                    nodes/io/braces.cpp nodes/io/array_file.cpp nodes/audio/formats/*.cpp
                    nodes/image/formats/*.cpp runtime/io/csv.cpp runtime/io/safetensors.cpp
                    runtime/io/stored_array.cpp)
  set_source_files_properties(${parsers} PROPERTIES
    COMPILE_OPTIONS "${sanitize}" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()
