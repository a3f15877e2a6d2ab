# Joins the files of runtime/dashboard/page/ and builds them into the engine, as `report_template()`.
function(flowrun_embed_report_page target)
  foreach(part html css js)
    set(file ${PROJECT_SOURCE_DIR}/runtime/dashboard/page/report.${part})
    file(READ ${file} ${part})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  string(CONFIGURE "${html}" page @ONLY)
  set(source ${PROJECT_BINARY_DIR}/generated/report_template.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include <string_view>
namespace flowrun {
std::string_view report_template() { return R"page(@page@)page"; }
}
]])
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

flowrun_embed_report_page(flowrun_engine)
