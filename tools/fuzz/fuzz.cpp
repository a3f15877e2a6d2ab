// libFuzzer targets for the parsers that this project wrote; FLOWRUN_FUZZ_TARGET picks one.
// Any input may be refused with an InputError or a BadItem. A crash, another exception, a
// sanitizer's report or a result that does not read back is a finding.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>
#include <utility>

#include "core/load.h"
#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/mp4_length.h"
#include "nodes/corpus/manifest/manifest.h"
#include "nodes/image/decode.h"
#include "nodes/io/braces.h"
#include "nodes/io/read_array.h"
#include "nodes/io/samples.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"

namespace flowrun {
namespace {

void require(bool holds, const std::string& finding) {
  if (!holds) throw std::logic_error(finding);
}

void fuzz_expression(std::string_view input) {
  const std::string printed = parse_expr(input).str();
  require(parse_expr(printed).str() == printed, "this reads back differently: " + printed);
}

LoadResult load_text(std::string_view text) {
  const std::filesystem::path file = "fuzz-" + std::to_string(::getpid()) + ".toml";
  std::ofstream(file, std::ios::binary) << text;
  return load_graph({.file = file}, Registry::instance().catalog);
}

void fuzz_graph(std::string_view input) {
  const LoadResult loaded = load_text(input);
  for (const Diagnostic& diagnostic : loaded.diagnostics) {
    require(!diagnostic.str().empty(), "a diagnostic says nothing");
  }
  if (!loaded.ok()) return;
  const LoadResult again = load_text(loaded.graph.resolved_toml);
  require(again.ok(), "the resolved graph does not load:\n" + loaded.graph.resolved_toml);
}

void fuzz_manifest(std::string_view input) {
  // The input also stands for every file beside the manifest.
  const auto open = [input](const std::string&) -> ByteSource {
    return [rest = input]() mutable { return std::exchange(rest, {}); };
  };
  for (const char* name : {"list.txt", "table.csv", "supervisions.jsonl", "wav.scp"}) {
    try {
      FileTable table =
          parse_manifest(input,
                         {.name = name,
                          .fields = {"text", "label"},
                          .extensions = {"wav", "flac"},
                          .encoding = input.size() % 5 == 0 ? "cp932" : "",
                          .has_beside = [&](const std::string&) { return input.size() % 2 == 0; },
                          .open_beside = open})
              .files;
      table.sort();
      table.strip_common_folder();
      for (std::int64_t row = 0; row < table.size(); ++row) {
        require(table.fields(row).size() == table.columns.size(), "a row lacks fields");
      }
    } catch (const InputError&) {
      continue;
    }
  }
}

void fuzz_safetensors(std::string_view input) {
  const std::string encoded = encode_safetensors(decode_safetensors(input));
  require(encode_safetensors(decode_safetensors(encoded)) == encoded, "it reads back differently");
}

/// For the parsers that read from a file.
std::string stored(std::string_view input) {
  static const int file = ::memfd_create("fuzz", 0);
  require(::ftruncate(file, 0) == 0 &&
              ::pwrite(file, input.data(), input.size(), 0) == std::ssize(input),
          "cannot store the input");
  return "/proc/self/fd/" + std::to_string(file);
}

void fuzz_npy(std::string_view input) {
  FileCursor file(InputFile::open(stored(input)));
  const StoredArray array = find_npy_array(file, 0);
  require(read_stored_array(file, array).numel() == array.elements(), "it has another size");
}

void fuzz_shard(std::string_view input) {
  if (input.size() < 64) expand_braces(std::string(input.substr(0, 16)));
  std::vector<TarMember> members;
  try {
    read_tar(InputFile::open(stored(input)),
             [&](TarMember member) { members.push_back(std::move(member)); });
  } catch (const BadItem&) {  // NOLINT(bugprone-empty-catch): the members before are used.
  }
  visit_items(group_samples(std::move(members)), {"wav"}, [&](const TarMember& member) {
    require(member.data.offset + member.data.size <= std::ssize(input),
            "a member lies past the end");
  });
}

void fuzz_audio(std::string_view input) {
  constexpr std::int64_t most_frames = 2000;
  const FileCursor file(InputFile::open(stored(input)));
  recorded_mp4_seconds(file);
  for (const auto& decoder : {open_flac(file), open_ogg(file)}) {
    if (!decoder) continue;
    const AudioFormat format = decoder->format();
    std::vector<float> frames(std::min(format.frames / 2, most_frames) * format.channels);
    if (!frames.empty()) decoder->read(std::min(format.frames / 2, 20 * format.rate), frames);
  }
}

void fuzz_image(std::string_view input) { load_photo(stored(input)); }

auto chosen_target() {
  const std::map<std::string, void (*)(std::string_view)> targets{
      {"audio", fuzz_audio},
      {"image", fuzz_image},
      {"npy", fuzz_npy},
      {"shard", fuzz_shard},
      {"expression", fuzz_expression},
      {"graph", fuzz_graph},
      {"manifest", fuzz_manifest},
      {"safetensors", fuzz_safetensors}};
  const char* name = std::getenv("FLOWRUN_FUZZ_TARGET");
  require(name != nullptr && targets.contains(name), "FLOWRUN_FUZZ_TARGET names no target");
  return targets.at(name);
}

}  // namespace
}  // namespace flowrun

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = flowrun::chosen_target();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const flowrun::InputError&) {
    return 0;
  } catch (const flowrun::BadItem&) {
    return 0;
  }
  return 0;
}
