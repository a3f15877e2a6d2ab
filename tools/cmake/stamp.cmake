# A script. Writes OUTPUT, the source of a stamp that tells whether a plugin fits this flowrun: the
# VERSION, a checksum of the public headers, and the LibTorch that the file is compiled with.
include(${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake)
flowrun_public_headers(headers ${ROOT})
foreach(header IN LISTS headers)
  file(SHA256 ${ROOT}/${header} checksum)
  string(SHA256 interface "${interface}${checksum}")
endforeach()
string(SUBSTRING ${interface} 0 12 interface)

file(WRITE ${OUTPUT} "#include <torch/headeronly/version.h>

namespace flowrun {
[[gnu::used, gnu::visibility(\"hidden\")]] const char* build_stamp() {
  return \"<flowrun-build>flowrun ${VERSION}, interface ${interface}, LibTorch \" TORCH_VERSION
         \"</flowrun-build>\";
}
// Read at start-up, so that a linker that drops unused sections keeps the text.
static const char* const volatile kept = build_stamp();
}
")
