#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/dashboard/curve.h"
#include "runtime/summary.h"

namespace flowrun {

/// What a page remembers of a run. Its size is bounded, however long the run is.
class Board {
 public:
  /// The clips and pictures of all steps stay until they pass one of these limits. Steps are then
  /// thinned out evenly, apart from the best and each tag's first and newest.
  static constexpr std::size_t most_bytes = 32U << 20U;
  static constexpr std::size_t most_steps = 200;

  struct TaggedCurve {
    std::string tag;
    Curve curve;
  };
  struct Version {
    std::int64_t step = 0;
    std::shared_ptr<const Summary::Content> content;  ///< The version before may have it too.
  };
  /// Of a histogram or a text, only the first and the newest stay.
  struct Exhibit {
    std::string tag;
    std::vector<Version> versions;
  };

  void add(Summary summary);
  void set_best_step(std::optional<std::int64_t> step) { best_step_ = step; }
  /// Null for a number, and for a tag that has shown nothing yet.
  [[nodiscard]] const Version* newest(const std::string& tag) const;

  /// Both in the order in which their tags first appeared.
  [[nodiscard]] const std::vector<TaggedCurve>& curves() const { return curves_; }
  [[nodiscard]] const std::vector<Exhibit>& exhibits() const { return exhibits_; }

 private:
  /// Nothing if the board is within its limits, or if no step can go.
  [[nodiscard]] std::optional<std::int64_t> step_to_drop() const;

  std::vector<TaggedCurve> curves_;
  std::vector<Exhibit> exhibits_;
  std::map<std::string, std::size_t> curve_places_;
  std::map<std::string, std::size_t> exhibit_places_;
  std::optional<std::int64_t> best_step_;
};

/// The file of a clip or a picture; empty for anything else.
std::string_view file_of(const Summary::Content& content);

}  // namespace flowrun
