# `--device standin`. It is part of every build, so that any graph can be tried on it.
add_library(flowrun_device_standin MODULE)
flowrun_sources(flowrun_device_standin tests/standin)
target_include_directories(flowrun_device_standin PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(flowrun_device_standin PRIVATE flowrun::torch)
target_compile_options(flowrun_device_standin PRIVATE -O0)
