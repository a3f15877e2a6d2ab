#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Reads fields out of file names, as "{digit}_{speaker}_*.wav" or "{label}/*" do. A field or a `*`
/// takes as little as it can, and never a slash; a field takes at least one character.
class NamePattern {
 public:
  /// Throws InputError.
  explicit NamePattern(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<std::string>& fields() const { return fields_; }

  /// Each field's part of the name, or nothing if it does not fit. The pattern may leave out the
  /// name's first folders and its extension.
  [[nodiscard]] std::optional<std::vector<std::string_view>> match(std::string_view name) const;

 private:
  struct Gap {
    bool is_field;
    std::string then = {};  ///< The plain text after it.
  };

  [[nodiscard]] std::optional<std::vector<std::string_view>> match_whole(
      std::string_view name) const;

  std::string text_;
  std::string start_;
  std::vector<Gap> gaps_;
  std::vector<std::string> fields_;
};

}  // namespace flowrun
