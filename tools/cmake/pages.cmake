# Joins files of runtime/dashboard/page/ into one page, and builds it into the engine as `<name>_template()`.
function(flowrun_embed_page name)
  foreach(part page.html page.css elements.js chart.js ${name}.js)
    set(file ${PROJECT_SOURCE_DIR}/runtime/dashboard/page/${part})
    cmake_path(GET part EXTENSION kind)
    file(READ ${file} text)
    string(APPEND all${kind} "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  string(CONFIGURE "${all.html}" page @ONLY)
  set(source ${PROJECT_BINARY_DIR}/generated/${name}_template.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include <string_view>
namespace flowrun {
std::string_view @name@_template() { return R"page(@page@)page"; }
}
]])
  target_sources(flowrun_engine PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

flowrun_embed_page(report)
flowrun_embed_page(compare)
