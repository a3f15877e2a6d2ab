#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/expand/scope.h"

namespace flowrun {

/// Expands, checks and plans each flow once, and a flow that another evaluates before that one.
class FlowChecker {
 public:
  struct Checked {
    FlowDraft draft;
    /// Params without a value that it reads, itself or through a flow that it evaluates.
    std::vector<UnsetParam> unset;
    bool outputs_known = false;
  };

  explicit FlowChecker(LoadContext& load) : load_(load) {}

  /// Null after an error: there is no such flow, or it evaluates itself.
  Checked* check(const Literal& name);

 private:
  void expand(const Literal::Entry& declaration, Checked& checked);
  void plan(Checked& checked);
  void check_evaluations(Checked& checked);

  LoadContext& load_;
  std::map<std::string, Checked> flows_;
  std::vector<std::string> open_;
  std::size_t tables_ = 0;
};

/// The models that a flow's table `inherits`.
std::vector<std::string> read_inherits(const Literal& flow, const Place& place);

}  // namespace flowrun
