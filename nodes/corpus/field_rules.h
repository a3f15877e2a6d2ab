#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/literal.h"

namespace flowrun {

/// What fields are compared by, so that 3 and "3" are one label.
std::string field_text(const Literal& value);
/// The same for one value or a list; empty unless all are texts, numbers or flags.
std::vector<std::string> field_texts(const Literal& values);

/// Keeps only the files whose field has one of these values, or drops those.
struct FieldRule {
  std::string field;
  std::vector<std::string> values;
  bool keeps = true;
};

/// Applies rules to one file after another.
class FieldFilter {
 public:
  /// `fields` names the values that `passes` will get, and includes each rule's field.
  FieldFilter(const std::vector<FieldRule>& rules, const std::vector<std::string>& fields);

  bool passes(const std::vector<Literal>& values);
  /// A message for each value of a rule that no file had: most likely it is misspelt.
  [[nodiscard]] std::vector<std::string> unmet_values() const;

 private:
  struct Test {
    FieldRule rule;
    std::size_t column;
    std::map<std::string, bool> was_met = {};
    std::string example = {};  ///< Some value that the field did have.
  };

  std::vector<Test> tests_;
};

}  // namespace flowrun
