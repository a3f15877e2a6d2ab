#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// A graph file, or one command-line argument, kept so that a message can quote its line.
struct SourceText {
  std::string name;
  std::string text;
};

/// Where the user wrote something. Lines and columns count from 1; 0 means unknown.
struct Location {
  std::shared_ptr<const SourceText> source;
  int line = 0;
  int column = 0;

  bool operator==(const Location&) const = default;

  /// The line without its ending; empty when it is unknown.
  [[nodiscard]] std::string_view line_text() const;

  /// "file:line:column", or less when less is known.
  [[nodiscard]] std::string str() const;
};

struct Diagnostic {
  enum class Severity { error, warning };

  Severity severity = Severity::error;
  Location where;
  std::string message;  ///< Names the bad value.
  std::string fix;      ///< The likely fix; may be empty.
  std::string node;     ///< "flow.node" when the mistake lies in one node.

  /// The message with its place, source line and fix, ready for a terminal.
  [[nodiscard]] std::string str() const;
};

using Diagnostics = std::vector<Diagnostic>;

/// The graph, the arguments or the data are at fault: exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace flowrun
