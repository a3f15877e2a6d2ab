if(NOT TARGET GTest::gmock)
  find_package(GTest REQUIRED)
endif()

function(flowrun_test_program name library)
  add_executable(${name} EXCLUDE_FROM_ALL)
  flowrun_sources(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE
    FLOWRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" FLOWRUN_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  # The work is done in the libraries; optimizing assertions would only triple the build time.
  target_compile_options(${name} PRIVATE -O0)
endfunction()

flowrun_test_program(core_tests flowrun_core core MERGE tests/core)
add_test(NAME core_tests COMMAND core_tests)

flowrun_test_program(engine_tests flowrun_engine support runtime nodes graphs tools
  MERGE "tests/nodes/(kernels|models)|tests/(nodes|runtime)")
target_link_libraries(engine_tests PRIVATE PkgConfig::sndfile PkgConfig::containers)
# In shards, which fill the time beside the Python tests. Spinning threads would make them crawl.
foreach(shard RANGE 3)
  add_test(NAME engine_tests_${shard} COMMAND engine_tests)
  set_tests_properties(engine_tests_${shard} PROPERTIES
    ENVIRONMENT "OMP_WAIT_POLICY=passive;GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
endforeach()
# Those that compare with reference vectors, or that differ on a device, once more on the stand-in.
file(STRINGS device_tests.txt device_tests REGEX "^[^#]")
list(JOIN device_tests ":" device_tests)
add_test(NAME standin_tests COMMAND engine_tests --gtest_filter=${device_tests})
set_tests_properties(standin_tests PROPERTIES
  ENVIRONMENT "OMP_WAIT_POLICY=passive;FLOWRUN_TEST_DEVICE=standin")
flowrun_precompile_torch(engine_tests <gmock/gmock.h> <nlohmann/json.hpp>)

add_dependencies(engine_tests flowrun_device_standin)

add_custom_target(tests DEPENDS core_tests engine_tests flowrun graphdot)

add_test(NAME setup_tests COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/tools/setup_test.py)
add_test(NAME structure_tests COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/tools/structure_test.py)

flowrun_cache_folder(cache)
set(FLOWRUN_TEST_PYTHON "" CACHE FILEPATH
    "A Python with PyTorch and tests/interop/requirements.txt; the one in the cache if empty")
if(NOT FLOWRUN_TEST_PYTHON)
  set(FLOWRUN_TEST_PYTHON "${cache}/interop/bin/python")
endif()
set(pytest "${FLOWRUN_TEST_PYTHON}" -B -m pytest -q -rs --durations=10 -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/interop)
# In parts, the longest first, which keep two cores busy.
function(flowrun_pytest name cost selection)
  add_test(NAME ${name} COMMAND ${pytest} -k ${selection})
  set_tests_properties(${name} PROPERTIES COST ${cost}
    ENVIRONMENT "FLOWRUN_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};OMP_WAIT_POLICY=passive")
endfunction()
flowrun_pytest(interop_tests 1004 "not (test_rank or test_python or test_standin)")
flowrun_pytest(python_tests 1003 "test_python and not test_rank")
flowrun_pytest(rank_tests 1002 test_rank)
flowrun_pytest(standin_flow_tests 1001 "test_standin and not test_rank")
