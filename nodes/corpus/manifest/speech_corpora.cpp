#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "nodes/corpus/manifest/columns.h"
#include "nodes/corpus/manifest/layout.h"
#include "nodes/corpus/manifest/readers.h"
#include "nodes/io/names.h"

// Tables that leave out a part of their paths.
namespace flowrun {
namespace {

/// The folder in which one of the first lines finds its "<first cell>.wav".
std::optional<std::string> folder_of_named_wavs(ManifestLines& lines,
                                                const ManifestRequest& request) {
  constexpr std::size_t lines_to_try = 20;
  for (std::size_t i = 0; i < lines_to_try && lines.peek(i) != nullptr; ++i) {
    const std::vector<std::string> cells = split_unquoted(*lines.peek(i), '|');
    const auto names_file = [&](const auto& cell) {
      return has_extension(cell, request.extensions);
    };
    if (cells.size() < 2 || std::ranges::any_of(cells, names_file)) continue;
    for (const char* folder : {"wavs/", "wav/", ""}) {
      if (request.has_beside(fmt::format("{}{}.wav", folder, trim_spaces(cells[0])))) return folder;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Manifest> read_lj_speech(ManifestLines& lines, const ManifestRequest& request) {
  const std::optional<std::string> folder = folder_of_named_wavs(lines, request);
  if (!folder) return std::nullopt;
  NamedColumns columns(request, {"id", "text", "normalized_text"});
  // Its quotes belong to the text, and many are never closed.
  for (std::string line; lines.take_filled(line);) {
    const std::vector<std::string> cells = split_unquoted(line, '|');
    std::vector<std::string_view> values(cells.size());
    std::ranges::transform(cells, values.begin(), trim_spaces);
    if (values.size() < 2) lines.fail(lines.number(), in_quotes(line) + " is not name|text");
    columns.add(fmt::format("{}.wav", values[0]), values);
  }
  return Manifest{columns.take(), *folder};
}

std::optional<Manifest> read_fairseq(ManifestLines& lines, const ManifestRequest& request) {
  std::string folder(trim_spaces(lines.first_filled()));
  const bool is_folder = folder.find('\t') == std::string::npos &&
                         !has_extension(folder, request.extensions) &&
                         (folder.find('/') != std::string::npos || request.has_beside(folder));
  if (!is_folder || lines.peek(1) == nullptr) return std::nullopt;
  const std::vector<std::string> cells = split_unquoted(*lines.peek(1), '\t');
  if (cells.size() < 2 || !parse_cell_number(trim_spaces(cells[1])).is_number())
    return std::nullopt;
  std::string line;
  lines.take(line);
  Manifest manifest = read_manifest_table(lines, request);
  manifest.start = std::move(folder);
  return manifest;
}

std::optional<Manifest> read_common_voice(ManifestLines& lines, const ManifestRequest& request) {
  const std::vector<std::string> header = split_unquoted(lines.first_filled(), '\t');
  if (std::ranges::count(header, "path") == 0 || !request.has_beside("clips")) return std::nullopt;
  Manifest manifest = read_manifest_table(lines, request);
  manifest.start = "clips";
  return manifest;
}

}  // namespace flowrun
