#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/expand/defines.h"
#include "core/expand/param_spec.h"
#include "core/expand/template.h"
#include "core/report.h"

namespace flowrun {

/// How a `${...}` joins the text around it.
enum class Splice {
  plain,
  expression,  ///< In parentheses.
};

/// The params of a graph, or of one use of a subgraph, and the `${...}` that read them.
class Params {
 public:
  /// `outer` holds the params that these shadow.
  explicit Params(Report& report, Params* outer = nullptr);
  Params(const Params&) = delete;
  Params& operator=(const Params&) = delete;

  /// Reads and checks the graph's `[define]`, once all its params are declared.
  void declare_defines(const Literal* table);
  /// An expression whose `${...}` are worked out, with its defines put in. Nothing if one of them
  /// is at fault, or reads a param that lacks a value. Throws InputError.
  std::optional<Expr> parse(const std::string& text, const Location& where,
                            const Defines::IsTaken& is_taken);

  /// `given`, if any, replaces the default. Its `${...}` read `giver`, which must outlive this.
  void declare(ParamSpec spec, const Literal* given = nullptr, Params* giver = nullptr);

  /// The value with every `${...}` worked out, and without table keys whose value is none. Nothing
  /// after an error, or if it reads a param that lacks a value; the report's tally tells which.
  std::optional<Literal> resolve(const Literal& raw, Splice splice);

  /// The value of a declared param.
  std::optional<Literal> value_of(const std::string& name);
  /// The same before its paths were made absolute; call `value_of` first.
  [[nodiscard]] const Literal& as_written(const std::string& name) const;

  [[nodiscard]] std::vector<std::string> names() const;

  /// Where the user wrote `word`, which stands in the resolved expression at `where`.
  [[nodiscard]] Location origin_of(const std::string& word, const Location& where) const;

 private:
  struct Failure {
    std::optional<UnsetParam> unset;
  };
  struct Param {
    ParamSpec spec;
    const Literal* given = nullptr;
    Params* giver = nullptr;
    bool evaluating = false;
    std::optional<Failure> failure;
    /// By Splice: whether a param's own `${...}` need parentheses depends on who reads it.
    std::array<std::optional<Literal>, 2> values;
    Literal written;
  };

  [[noreturn]] void fail(const Location& where, std::string message, std::string fix = {});
  void count(const Failure& failure);
  Params& root() { return outer_ != nullptr ? outer_->root() : *this; }

  Literal read(const std::string& name, const Location& where, Splice splice);
  Literal evaluate(Param& param, Splice splice);
  Literal expand(const Literal& raw, Splice splice, bool nested);
  Literal expand_text(const Literal& raw, Splice splice);
  Literal compute(const std::string& expression, const Location& where, Splice splice);
  std::string spliced(const Literal& value, const TemplatePiece& piece, const Location& where,
                      Splice splice);

  Report& report_;
  Params* outer_;
  std::map<std::string, Param> params_;
  // Used in the root only.
  Defines defines_;
  std::vector<std::string> reading_;
  std::multimap<std::string, std::pair<Location, Location>> spliced_words_;  ///< Into, and from.
};

}  // namespace flowrun
