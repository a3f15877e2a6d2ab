#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "core/load.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {

using Texts = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Matches text that has all these parts.
template <class... Parts>
auto says(const Parts&... parts) {
  return testing::AllOf(HasSubstr(parts)...);
}

/// Loads graphs against the small catalog, and reads the last one loaded.
class GraphTest : public testing::Test {
 protected:
  static std::filesystem::path gan_file();

  /// Each returns the printed diagnostics.
  Texts load_request(const LoadRequest& request);
  /// Loads `format = 1` followed by the text, whose first line is thus line 2.
  Texts load(const std::string& text, const Texts& overrides = {}, const std::string& preset = {});
  /// Loads a file that extends gan.toml with the text, whose first line is line 3.
  Texts extend(const std::string& text, const Texts& overrides = {},
               const std::string& preset = {});
  Texts gan(const Texts& overrides = {}, const std::string& preset = {});

  [[nodiscard]] const Graph& graph() const { return loaded.graph; }
  [[nodiscard]] const GraphFlow& train() const { return graph().flows.at(0); }
  /// These throw if there is no such node, param or setting.
  [[nodiscard]] const GraphNode& node(const std::string& name) const;
  [[nodiscard]] std::string param(const std::string& name) const;
  [[nodiscard]] const Setting& setting(const std::string& key) const;
  [[nodiscard]] Texts names(const std::vector<int>& nodes) const;
  [[nodiscard]] Texts all_settings() const;

  TempFolder folder;
  LoadResult loaded;
};

/// A flow `train` with one node, which logs the expression.
std::string logging(const std::string& expression);

}  // namespace flowrun::test
