#pragma once

#include <exception>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/diagnostic.h"

namespace flowrun {

/// Loading cannot go on. The reason is in the Report.
class LoadStopped : public std::exception {};

struct UnsetParam {
  std::string name;
  std::string help;
  Location where;
};

/// What went wrong in one part of a graph, such as a flow.
struct Tally {
  /// Errors, also those not reported because they follow from another.
  int mistakes = 0;
  std::vector<UnsetParam> unset;  ///< Params without a value that the part reads.
};

/// Collects the diagnostics of one load.
class Report {
 public:
  std::string node;  ///< Given to each new diagnostic.
  Tally tally;
  /// Names inside a misspelt table, whose readers are not at fault.
  std::set<std::string, std::less<>> excused;

  /// While it lives, errors end on this remark in brackets, unless that is empty.
  class Context {
   public:
    Context(Report& report, std::string remark)
        : report_(&report), outer_(std::exchange(report.remark_, std::move(remark))) {}
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() { report_->remark_ = std::move(outer_); }

   private:
    Report* report_;
    std::string outer_;
  };

  /// One that keeps nothing, and so never stops the load.
  static Report muted();

  void error(const Location& where, std::string message, std::string fix = {});
  void warning(const Location& where, std::string message, std::string fix = {});
  /// An error after which nothing more can be checked: throws LoadStopped.
  [[noreturn]] void fatal(const Location& where, std::string message, std::string fix = {});
  /// "there is no `kind` `name`", with the likeliest of the `known` names as the fix.
  void unknown(const Location& where, std::string_view kind, std::string_view name,
               const std::vector<std::string>& known);
  /// Counts a mistake that has been reported elsewhere.
  void follow_up() { ++tally.mistakes; }
  /// Counts expanded text against its limit.
  void spend(std::size_t bytes, const Location& where);

  /// The diagnostics by file and line.
  [[nodiscard]] Diagnostics sorted() const;

 private:
  void add(Diagnostic diagnostic);

  Diagnostics diagnostics_;
  std::string remark_;
  std::size_t spent_ = 0;
  bool muted_ = false;
};

/// "did you mean ...?" if one of `known` is close to `name`, else a list of them.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

/// The same for a type. There are too many to list, so it gives the nearest.
std::string type_suggestion(std::string_view name, const std::vector<std::string>& known);

/// The first few names, separated by commas.
std::string listed(const std::vector<std::string>& names);

/// The `name` of each element.
template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Named& one : all) names.push_back(one.name);
  return names;
}

/// The index of the element with that `name`, or -1.
template <class Named>
int index_of(const std::vector<Named>& all, std::string_view name) {
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

}  // namespace flowrun
