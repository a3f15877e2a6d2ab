#include "nodes/corpus/manifest/manifest.h"

#include <utility>

#include "nodes/corpus/manifest/readers.h"

namespace flowrun {

Manifest parse_manifest(const ByteSource& bytes, const ManifestRequest& request) {
  ManifestLines lines(bytes, request.name, request.encoding);
  for (ManifestReader* read :
       {read_json_manifest, read_kaldi, read_lj_speech, read_fairseq, read_common_voice}) {
    if (std::optional<Manifest> manifest = read(lines, request)) return std::move(*manifest);
  }
  return read_manifest_table(lines, request);
}

Manifest parse_manifest(std::string_view bytes, const ManifestRequest& request) {
  return parse_manifest([&] { return std::exchange(bytes, {}); }, request);
}

}  // namespace flowrun
