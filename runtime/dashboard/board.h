#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/dashboard/curve.h"
#include "runtime/summary.h"

namespace flowrun {

/// What the report remembers of a run. Its size depends on the graph and not on the run's length.
class Board {
 public:
  struct TaggedCurve {
    std::string tag;
    Curve curve;
  };
  /// A tag's first summary, and its newest if that is another.
  using Exhibit = std::vector<Summary>;

  void add(Summary summary);
  /// Null for a number, and for a tag that has shown nothing yet.
  [[nodiscard]] const Summary* newest(const std::string& tag) const;

  /// Both in the order in which their tags first appeared.
  [[nodiscard]] const std::vector<TaggedCurve>& curves() const { return curves_; }
  [[nodiscard]] const std::vector<Exhibit>& exhibits() const { return exhibits_; }

 private:
  std::vector<TaggedCurve> curves_;
  std::vector<Exhibit> exhibits_;
  std::map<std::string, std::size_t> curve_places_;
  std::map<std::string, std::size_t> exhibit_places_;
};

}  // namespace flowrun
