find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache passes over files that use a precompiled header unless it is told this much.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

function(flowrun_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${FLOWRUN_WERROR}>:-Werror>)
endfunction()

# Adds every .cpp file below the given folders to a target, with the project's warnings.
# `EXCEPT regex` leaves out the paths that match. Each folder is compiled as one file, and
# `MERGE regex` adds the folders below each one that matches: every file pays for LibTorch's headers.
function(flowrun_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT;MERGE" "")
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    if(arg_EXCEPT)
      list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
    endif()
    target_sources(${target} PRIVATE ${sources})
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH parent)
      cmake_path(RELATIVE_PATH parent BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      if(FLOWRUN_APART AND source MATCHES "${FLOWRUN_APART}")
        set(parent ${parent}/${CMAKE_MATCH_0})
      elseif(arg_MERGE AND parent MATCHES "^(${arg_MERGE})/")
        set(parent ${CMAKE_MATCH_1})
      endif()
      string(MAKE_C_IDENTIFIER ${parent} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FLOWRUN_UNITY} UNITY_BUILD_MODE GROUP)
  flowrun_warnings(${target})
endfunction()

# ATen only: torch/torch.h would double the cost of every file.
function(flowrun_precompile_torch target)
  target_precompile_headers(${target} PRIVATE
    <ATen/ATen.h> <torch/csrc/autograd/autograd.h> <torch/csrc/autograd/custom_function.h>
    <fmt/format.h> <fmt/ranges.h> <filesystem> ${ARGN})
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()
