# A script. Writes OUTPUT, the source of a stamp that tells whether a plugin fits this flowrun: the
# VERSION, a checksum of every header below ROOT, and the LibTorch that the file is compiled with.
file(GLOB_RECURSE headers ${ROOT}/core/*.h ${ROOT}/runtime/*.h ${ROOT}/nodes/*.h)
foreach(header IN LISTS headers)
  file(SHA256 ${header} checksum)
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
