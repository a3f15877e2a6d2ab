#pragma once

#include <optional>

#include "nodes/corpus/manifest/lines.h"

namespace flowrun {

/// Reads one kind of manifest. For any other it gives nothing, and takes no line that is not blank.
using ManifestReader = std::optional<Manifest>(ManifestLines& lines,
                                               const ManifestRequest& request);

ManifestReader read_json_manifest;  ///< JSON lines, or one array: NeMo, audiocraft and Lhotse.
ManifestReader read_kaldi;
ManifestReader read_lj_speech;
ManifestReader read_fairseq;
ManifestReader read_common_voice;

/// Any other table, or a plain list.
Manifest read_manifest_table(ManifestLines& lines, const ManifestRequest& request);

}  // namespace flowrun
