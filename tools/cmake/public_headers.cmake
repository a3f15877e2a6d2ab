# The headers that a plugin may include, relative to `root`. Only they are installed and stamped.
function(flowrun_public_headers result root)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    set(watch CONFIGURE_DEPENDS)
  endif()
  file(GLOB headers RELATIVE ${root} ${watch} ${root}/core/*.h ${root}/core/expr/expr.h
       ${root}/runtime/*.h ${root}/nodes/layers/*.h)
  set(${result} ${headers} PARENT_SCOPE)
endfunction()
