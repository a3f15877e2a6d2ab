#include "nodes/codes/code_index.h"

#include <fmt/format.h>

#include <fstream>
#include <random>
#include <sstream>

#include "nodes/io/input_file.h"
#include "runtime/digest.h"
#include "runtime/ranks.h"

namespace flowrun {
namespace {

using Line = nlohmann::ordered_json;

constexpr std::string_view journal_prefix = ".index-";

/// Returns false if any line is none of an index. A kill may leave such a line in a journal.
template <class Lines>
bool read_index_lines(std::istream&& text, Lines& lines) {
  bool sound = true;
  for (std::string bytes; std::getline(text, bytes);) {
    const Line line = Line::parse(bytes, nullptr, /*allow_exceptions=*/false);
    const auto has_text = [&](const char* key) {
      return line.contains(key) && line[key].is_string();
    };
    const bool is_ours = has_text("path") && has_text("origin");
    if (is_ours) lines[line["path"]] = line;
    sound = sound && (is_ours || bytes.find_first_not_of(" \r") == std::string::npos);
  }
  return sound;
}

std::string as_line(const Line& line) {
  return line.dump(-1, ' ', false, Line::error_handler_t::replace) + "\n";
}

}  // namespace

CodeIndex::CodeIndex(const std::filesystem::path& folder, const NodeSetup& setup)
    : folder_(weakly_canonical(folder)),
      flow_(&setup.flow),
      graph_(&setup.graph),
      models_(&setup.models),
      results_(&setup.files.results()),
      journal_(folder_ / fmt::format("{}{:08x}", journal_prefix, std::random_device()())) {
  if (!setup.files.is_root()) return;
  if (Lines lines; !read_index_lines(std::ifstream(index_file()), lines))
    results_->check(index_file());
  if (results_->overwrites()) return;
  for (const auto& [path, line] : stored_lines(journals())) paths_by_origin_[line["origin"]] = path;
}

std::vector<std::filesystem::path> CodeIndex::journals() const {
  std::vector<std::filesystem::path> found;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, no_folder)) {
    if (entry.path().filename().string().starts_with(journal_prefix)) found.push_back(entry.path());
  }
  std::ranges::sort(found, {}, [](const auto& journal) { return last_write_time(journal); });
  return found;
}

CodeIndex::Lines CodeIndex::stored_lines(const std::vector<std::filesystem::path>& journals) const {
  Lines lines;
  read_index_lines(std::ifstream(index_file()), lines);
  for (const std::filesystem::path& journal : journals)
    read_index_lines(std::ifstream(journal), lines);
  std::erase_if(lines, [&](const auto& line) { return !exists(folder_ / line.first); });
  return lines;
}

std::string CodeIndex::origin_of(const std::string& source) {
  std::call_once(has_coder_, [&] {
    for (const GraphNode& node : flow_->nodes) {
      coder_ += node.options.values.str();
      for (const Wire& wire : node.wires) coder_ += wire.port + wire.expr.str();
    }
    for (const GraphModel& declared : graph_->models) {
      const Model& model = models_->model(declared.name);
      coder_ += declared.options.values.str() + digest_of(model.state());
      for (const auto& [name, code] : model.sources()) coder_ += code;
    }
    coder_ = digest_of(coder_);
  });
  InputFile::Identity file;
  try {
    file = InputFile::open(source)->identity();
  } catch (const std::runtime_error&) {
    file = {};  // Built-in audio has no file, and a bad one fails when it is read.
  }
  return digest_of(
      fmt::format("{} {} {} {}", coder_, std::get<2>(file), std::get<3>(file), source));
}

bool CodeIndex::has(const std::string& source) {
  if (paths_by_origin_.empty()) return false;
  const auto found = paths_by_origin_.find(origin_of(source));
  return found != paths_by_origin_.end() && results_->is_own(folder_ / found->second);
}

void CodeIndex::add(const std::filesystem::path& file, const std::string& source,
                    const std::string& name, const CodeLayout& layout) {
  const CodecFacts& codec = layout.model;
  const std::string line = as_line(
      {{"path", file.lexically_relative(folder_).string()},
       {"source", name},
       {"frames", layout.frames()},
       {"frame_rate", static_cast<double>(codec.sample_rate) / static_cast<double>(codec.hop)},
       {"codebooks", layout.codebooks},
       {"codebook_size", codec.codebook_size},
       {"samples", layout.length},
       {"sample_rate", codec.sample_rate},
       {"codec", layout.codec},
       {"origin", origin_of(source)}});
  append_file(journal_, line);
  added_ += line;
}

void CodeIndex::close(Ranks& ranks, bool writes) {
  const std::vector<nlohmann::json> of_ranks = ranks.all_gather(added_);
  if (!ranks.is_root() || !writes) return;
  const std::vector<std::filesystem::path> joined = journals();
  Lines lines = stored_lines(joined);
  // A network file system may not show the other machines' journals yet.
  for (const nlohmann::json& added : of_ranks)
    read_index_lines(std::istringstream(added.get<std::string>()), lines);
  if (lines.empty()) return;
  std::string text;
  for (const auto& [path, line] : lines) text += as_line(line);
  replace_file(index_file(), text);
  for (const std::filesystem::path& journal : joined) remove(journal);
}

}  // namespace flowrun
