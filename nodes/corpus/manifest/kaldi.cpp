#include <fmt/format.h>
#include <glib.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <span>
#include <unordered_map>

#include "core/text.h"
#include "nodes/corpus/manifest/columns.h"
#include "nodes/corpus/manifest/readers.h"
#include "nodes/io/names.h"
#include "nodes/io/segment.h"

// Kaldi's and ESPnet's data folders, whose files have a key and its value on each line.
namespace flowrun {
namespace {

/// Leaves the rest in `line`.
std::string_view take_word(std::string_view& line) {
  line = trim_spaces(line);
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = trim_spaces(line.substr(word.size()));
  return word;
}

/// The file of a command that only decodes it, such as "flac -c -d -s a.flac".
std::optional<std::string> file_decoded_by(const std::string& command) {
  constexpr std::size_t longest_options = 256;
  static const std::regex only_decodes(
      R"((cat|ffmpeg|flac|sox|sph2pipe)( (-[cdps]+|--decode|--silent|--stdout|-[ft] wav|-i|-nostdin|)"
      R"(-|-b 16|-a?r \d+k?))*)");
  g_auto(GStrv) words = nullptr;
  int count = 0;
  if (g_shell_parse_argv(command.c_str(), &count, &words, nullptr) == 0) return std::nullopt;
  std::string options = std::filesystem::path(words[0]).filename();
  std::vector<std::string> files;
  for (const std::string word : std::span(words, count).subspan(1)) {
    if (has_extension(word, audio_extensions())) {
      files.push_back(word);
    } else {
      options += " " + word;
    }
  }
  const bool fits = files.size() == 1 && options.size() < longest_options;
  return fits && std::regex_match(options, only_decodes) ? std::optional(files[0]) : std::nullopt;
}

std::string file_of_entry(std::string_view value, const ManifestLines& lines) {
  if (value.empty()) lines.fail(lines.number(), "the line has a key, but no file after it");
  if (value.find(".ark:") != std::string_view::npos) {
    lines.fail(lines.number(), in_quotes(value) +
                                   " lies in a Kaldi archive; write the recordings "
                                   "to files of their own, and list those");
  }
  if (!value.ends_with('|')) return std::string(value);
  if (auto file = file_decoded_by(std::string(value.substr(0, value.size() - 1)))) return *file;
  lines.fail(lines.number(), in_quotes(value) +
                                 " is a command, and flowrun never runs one; write "
                                 "its output to a file, and list that");
}

using KaldiMap = std::unordered_map<std::string, std::string>;

KaldiMap read_kaldi_map(const ManifestRequest& request, const std::string& name, bool is_wanted) {
  KaldiMap map;
  if (!is_wanted || !request.has_beside(name)) return map;
  ManifestLines lines(request, name);
  for (std::string line; lines.take_filled(line);) {
    std::string_view rest = line;
    const std::string key(take_word(rest));
    map[key] = rest;
  }
  return map;
}

class KaldiReader {
 public:
  explicit KaldiReader(const ManifestRequest& request)
      : columns_(request, {"id", "text", "speaker"}),
        texts_(read_kaldi_map(request, "text", columns_.wants("text"))),
        speakers_(read_kaldi_map(request, "utt2spk", columns_.wants("speaker"))) {}

  /// With `segments`, the utterances are those and not the recordings.
  Manifest read(ManifestLines& recordings, ManifestLines* segments) {
    for (std::string line; recordings.take_filled(line);) {
      std::string_view rest = line;
      const std::string key(take_word(rest));
      const std::string file = file_of_entry(rest, recordings);
      if (segments == nullptr) {
        add(key, file, {});
      } else if (!files_.emplace(key, file).second) {
        recordings.fail(recordings.number(), "an earlier line has the key " + in_quotes(key));
      }
    }
    for (std::string line; segments != nullptr && segments->take_filled(line);)
      add_segment(line, *segments);
    return {columns_.take()};
  }

 private:
  void add(const std::string& utterance, const std::string& file, const std::string& segment) {
    const auto value_in = [&](const KaldiMap& map) {
      const auto found = map.find(utterance);
      return found == map.end() ? std::string_view() : found->second;
    };
    columns_.add(file, {utterance, value_in(texts_), value_in(speakers_)}, segment);
  }

  void add_segment(std::string_view line, const ManifestLines& lines) {
    std::string_view rest = line;
    const std::string utterance(take_word(rest));
    const std::string recording(take_word(rest));
    const std::string_view start = take_word(rest);
    const std::string_view end = take_word(rest);
    // Kaldi writes -1 for the end of the recording.
    const auto segment =
        parse_segment_mark(fmt::format("#t={},{}{}{}", start, end.starts_with("-1") ? "inf" : end,
                                       rest.empty() ? "" : "&channel=", rest));
    if (!segment) {
      lines.fail(lines.number(),
                 in_quotes(line) + " is not a key, a recording, a start and a later end");
    }
    const auto file = files_.find(recording);
    if (file == files_.end())
      lines.fail(lines.number(), "wav.scp has no recording " + in_quotes(recording));
    add(utterance, file->second, segment->mark());
  }

  NamedColumns columns_;
  KaldiMap texts_;
  KaldiMap speakers_;
  KaldiMap files_;
};

}  // namespace

std::optional<Manifest> read_kaldi(ManifestLines& lines, const ManifestRequest& request) {
  const std::string name = std::filesystem::path(request.name).filename();
  if (name == "segments") {
    if (!request.has_beside("wav.scp")) lines.fail(1, "there is no wav.scp beside it");
    ManifestLines recordings(request, "wav.scp");
    return KaldiReader(request).read(recordings, &lines);
  }
  if (!has_extension(name, {"scp", "scp.gz"})) return std::nullopt;
  if (name != "wav.scp" || !request.segments || !request.has_beside("segments"))
    return KaldiReader(request).read(lines, nullptr);
  ManifestLines segments(request, "segments");
  return KaldiReader(request).read(lines, &segments);
}

}  // namespace flowrun
