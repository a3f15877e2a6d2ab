#include "core/expand/defines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/expr/functions.h"
#include "core/limits.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

struct ExprSize {
  std::size_t parts = 1;
  std::size_t height = 1;
};

ExprSize size_of(const Expr& expr) {
  ExprSize size;
  for (const Expr& arg : expr.args) {
    const ExprSize inner = size_of(arg);
    size = {size.parts + inner.parts, std::max(size.height, inner.height + 1)};
  }
  return size;
}

void check_expanded_size(const ExprSize& size) {
  if (size.parts <= limits::expression_parts && size.height <= limits::expression_depth) return;
  throw InputError(fmt::format(
      "with its defines put in, it has more than {} parts, or nests more than {} operations; split "
      "it into nodes",
      limits::expression_parts, limits::expression_depth));
}

/// Empty for a key that is no name with plain names in brackets.
std::optional<std::vector<std::string>> arguments_in(const std::string& key) {
  try {
    const Expr head = parse_expr(key, {name_of_define(key)});
    if (head.name != name_of_define(key)) return std::nullopt;
    std::vector<std::string> arguments;
    for (const Expr& arg : head.args) {
      if (arg.kind != Expr::Kind::name || !is_identifier(arg.name) || holds(arguments, arg.name))
        return std::nullopt;
      arguments.push_back(arg.name);
    }
    return arguments;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// `parts` counts as it goes, since an argument may be copied many times.
void put_arguments(Expr& expr, const std::string& define, const std::vector<std::string>& names,
                   const std::vector<Expr>& given, std::size_t& parts) {
  for (Expr& arg : expr.args) put_arguments(arg, define, names, given, parts);
  // A name of another define is none of this one's arguments.
  if (expr.kind != Expr::Kind::name || expr.value.as<std::string>() != define) return;
  const std::string head = expr.name.substr(0, expr.name.find('.'));
  const auto found = std::ranges::find(names, head);
  if (found == names.end()) return;
  const Expr& argument = given[found - names.begin()];
  const std::string port = expr.name.substr(head.size());
  if (!port.empty() && argument.kind != Expr::Kind::name) {
    throw InputError(fmt::format("it reads {}, so {} must be a node's name, and not {}", expr.name,
                                 head, in_quotes(argument.str())));
  }
  check_expanded_size({.parts = parts += size_of(argument).parts});
  expr = argument;
  expr.name += port;
}

}  // namespace

std::string name_of_define(const std::string& key) {
  return key.substr(0, key.find_first_of("( "));
}

std::string define_behind(const Expr& name) {
  if (!name.value.is<std::string>()) return {};
  return fmt::format("in the define '{}' at {}", name.value.as<std::string>(),
                     name.value.where.str());
}

void Defines::declare(const Literal::Entry& entry) {
  const std::string name = name_of_define(entry.key);
  const auto arguments = arguments_in(entry.key);
  const int mistakes = report_->tally.mistakes;
  if (!check_name(name, entry.key_where, "a define", run_words, *report_)) return;
  if (find_function(name) != nullptr) {
    report_->error(entry.key_where, in_quotes(name) + " is a built-in function",
                   "choose another name");
    return;
  }
  if (defines_.contains(name)) {
    report_->error(
        entry.key_where,
        fmt::format("{} is already defined at {}", in_quotes(name), defines_.at(name).where.str()),
        "rename one of them");
    return;
  }
  if (!arguments) {
    report_->error(entry.key_where, "cannot read the arguments of " + in_quotes(entry.key),
                   R"x(give each a name of its own, as in "l1(a, b)")x");
  } else if (entry.value.is<Literal::Table>()) {
    report_->error(entry.value.where, fmt::format("the define {} is a table", in_quotes(name)),
                   "write one expression in quotes");
  }
  defines_[name] = {.arguments = arguments.value_or(std::vector<std::string>{}),
                    .written = entry.value,
                    .where = entry.key_where,
                    .broken = report_->tally.mistakes > mistakes};
  names_.push_back(name);
}

void Defines::check(const std::string& name) { body_of(name); }

Expr Defines::expand(const std::string& text, const Location& where, const IsTaken& is_taken) {
  Expr expr = parse_expr(text, names_);
  if (!names_.empty()) replace_uses(expr, where, is_taken);
  return expr;
}

const Expr& Defines::body_of(const std::string& name) {
  Define& define = defines_.at(name);
  if (define.broken) throw Broken();
  if (define.body) return *define.body;
  if (const auto first = std::ranges::find(open_, name); first != open_.end()) {
    throw InputError(fmt::format("a define cannot use itself: {} -> {} (at {})",
                                 fmt::join(first, open_.end(), " -> "), name, define.where.str()));
  }
  if (open_.size() >= limits::define_depth) {
    report_->fatal(define.where,
                   fmt::format("defines use each other more than {} deep", limits::define_depth));
  }
  open_.push_back(name);
  try {
    define.body = read_body(name, define);
  } catch (const InputError& error) {
    define.broken = true;
    report_->error(define.written.where, fmt::format("in the define '{}': {}", name, error.what()));
  } catch (...) {
    open_.pop_back();
    throw;
  }
  open_.pop_back();
  if (!define.body) throw Broken();
  return *define.body;
}

Expr Defines::read_body(const std::string& name, const Define& define) {
  const Literal resolved = resolve_(define.written);
  if (!resolved.is<std::string>()) return Expr::constant(resolved);
  Expr body = expand(resolved.as<std::string>(), define.where,
                     [&](const std::string& word) { return holds(define.arguments, word); });
  for_each_part(body, [&](Expr& part) {
    if (part.kind == Expr::Kind::name && part.value.is<Literal::None>())
      part.value = located(name, define.where);
  });
  return body;
}

void Defines::replace_uses(Expr& expr, const Location& where, const IsTaken& is_taken) {
  std::size_t parts = 0;
  for (Expr& arg : expr.args) {
    replace_uses(arg, where, is_taken);
    check_expanded_size({.parts = parts += size_of(arg).parts});
  }
  const bool may_be_use =
      expr.kind == Expr::Kind::call || (expr.kind == Expr::Kind::name && !is_taken(expr.name));
  if (may_be_use && defines_.contains(expr.name)) expr = applied(std::move(expr), where);
  check_expanded_size(size_of(expr));
}

Expr Defines::applied(Expr use, const Location& where) {
  constexpr std::size_t bytes_of_a_part = 8;
  Expr body = body_of(use.name);
  const Define& define = defines_.at(use.name);
  const std::string subject = fmt::format("the define '{}' at {}", use.name, define.where.str());
  if (use.args.size() != define.arguments.size()) {
    throw InputError(fmt::format("{} cannot take {} argument{}; write {}({})", subject,
                                 use.args.size(), use.args.size() == 1 ? "" : "s", use.name,
                                 fmt::join(define.arguments, ", ")));
  }
  for (Expr& argument : use.args) share_if_it_draws(argument);
  // Each use of the define has draws of its own.
  std::map<int, int> renumbered;
  std::size_t bytes = 0;
  for_each_part(body, [&](Expr& part) {
    if (part.shared > 0) part.shared = renumbered.try_emplace(part.shared, ++shared_).first->second;
  });
  try {
    std::size_t parts = size_of(body).parts;
    put_arguments(body, use.name, define.arguments, use.args, parts);
  } catch (const InputError& error) {
    throw InputError(fmt::format("in {}: {}", subject, error.what()));
  }
  for_each_part(body, [&](const Expr& part) { bytes += bytes_of_a_part + part.value.bytes(); });
  report_->spend(bytes, where);
  return body;
}

void Defines::share_if_it_draws(Expr& argument) {
  bool may_draw = false;
  for_each_part(std::as_const(argument), [&](const Expr& part) {
    may_draw = may_draw || (part.kind == Expr::Kind::call && find_function(part.name)->draws);
  });
  if (may_draw && argument.shared == 0) argument.shared = ++shared_;
}

}  // namespace flowrun
