#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "nodes/codes/layout.h"

namespace flowrun {

/// The index.jsonl of a folder of codes, which also tells a command what it has done before. While
/// a job runs, each of its processes adds its lines to a hidden journal, so that a kill loses none.
class CodeIndex {
 public:
  /// For the node that writes the folder. Throws InputError if the name is taken by another file.
  CodeIndex(const std::filesystem::path& folder, const NodeSetup& setup);

  /// The folder has this command's codes of the file as it is now, from the same weights.
  [[nodiscard]] bool has(const std::string& source);
  /// In the background lane.
  void add(const std::filesystem::path& file, const std::string& source, const std::string& name,
           const CodeLayout& layout);
  /// Once every rank has added all its files: joins the journals into the index.
  void close(Ranks& ranks, bool writes);

 private:
  using Lines = std::map<std::string, nlohmann::ordered_json>;  ///< By `path`.

  [[nodiscard]] std::filesystem::path index_file() const { return folder_ / "index.jsonl"; }
  [[nodiscard]] std::vector<std::filesystem::path> journals() const;
  [[nodiscard]] Lines stored_lines(const std::vector<std::filesystem::path>& journals) const;
  /// A digest of all that the codes of this file depend on.
  std::string origin_of(const std::string& source);

  std::filesystem::path folder_;
  const GraphFlow* flow_;
  const Graph* graph_;
  const Models* models_;
  const ResultWriter* results_;
  std::filesystem::path journal_;
  std::map<std::string, std::string> paths_by_origin_;
  std::once_flag has_coder_;
  std::string coder_;  ///< A digest of the flow and its models.
  std::string added_;
};

}  // namespace flowrun
