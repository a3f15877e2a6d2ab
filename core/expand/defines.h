#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/expr/expr.h"
#include "core/report.h"

namespace flowrun {

/// "l1" for the key "l1(a, b)".
std::string name_of_define(const std::string& key);

/// The named expressions of a graph's `[define]`, which are put in where they are used.
class Defines {
 public:
  /// Works out the `${...}` of a define's text. It may throw.
  using Resolve = std::function<Literal(const Literal& written)>;
  /// Whether a name stands for a node or a param at the place of use, and so hides a define.
  using IsTaken = std::function<bool(const std::string& name)>;
  /// An expression uses a define whose mistake has been reported.
  struct Broken {};

  Defines(Report& report, Resolve resolve) : report_(&report), resolve_(std::move(resolve)) {}

  void declare(const Literal::Entry& entry);
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// Reports what is wrong with a define wherever it might be used. Throws Broken.
  void check(const std::string& name);

  /// Parses the text, and replaces each define in it. A name that came from one has that define's
  /// name and place as its `value`. Throws InputError or Broken.
  Expr expand(const std::string& text, const Location& where, const IsTaken& is_taken);

 private:
  struct Define {
    std::vector<std::string> arguments;
    Literal written;
    Location where;
    std::optional<Expr> body = {};  ///< With the defines that it uses put in.
    bool broken = false;
  };

  const Expr& body_of(const std::string& name);
  Expr read_body(const std::string& name, const Define& define);
  void replace_uses(Expr& expr, const Location& where, const IsTaken& is_taken);
  Expr applied(Expr use, const Location& where);
  /// Copies of an argument must agree, although each would draw anew.
  void share_if_it_draws(Expr& argument);

  Report* report_;
  Resolve resolve_;
  std::map<std::string, Define> defines_;
  std::vector<std::string> names_;
  std::vector<std::string> open_;
  int shared_ = 0;
};

/// "in the define 'l1' at a.toml:3:1" for a name that came from one, and otherwise empty.
std::string define_behind(const Expr& name);

}  // namespace flowrun
