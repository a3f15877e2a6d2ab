// libFuzzer targets for the parsers that this project wrote; FLOWRUN_FUZZ_TARGET picks one.
// Any input may be refused with an InputError. A crash, another exception, a sanitizer's report or
// a result that does not read back is a finding.
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>

#include "core/load.h"
#include "nodes/data/manifest/manifest.h"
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
  for (const char* name : {"list.txt", "table.csv", "lines.jsonl"}) {
    try {
      FileTable table = parse_manifest(input, {name, {"caption", "label"}, {"wav", "flac"}});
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

auto chosen_target() {
  const std::map<std::string, void (*)(std::string_view)> targets{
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
  }
  return 0;
}
