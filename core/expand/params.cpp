#include "core/expand/params.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/check/values.h"
#include "core/expr/fold.h"
#include "core/limits.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::size_t depth_of(const Literal& value) {
  std::size_t deepest = 0;
  for (const Literal::Entry& entry : entries_of(&value))
    deepest = std::max(deepest, depth_of(entry.value));
  if (value.is<Literal::List>()) {
    for (const Literal& element : value.as<Literal::List>())
      deepest = std::max(deepest, depth_of(element));
  }
  return deepest + 1;
}

/// Gives `where` to the parts of a computed value that have no place of their own.
void locate_parts(Literal& value, const Location& where) {
  if (!value.where.source) value.where = where;
  if (!value.is<Literal::List>()) return;
  for (Literal& element : value.as<Literal::List>()) locate_parts(element, where);
}

std::string within_quotes(const std::string& text) {
  const std::string quoted = Expr::constant(text).str();
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

Params::Params(Report& report, Params* outer)
    : report_(report), outer_(outer), defines_(report, [this](const Literal& written) {
        return expand(written, Splice::expression, false);
      }) {}

void Params::declare_defines(const Literal* table) {
  for (const Literal::Entry& entry : entries_of(table)) defines_.declare(entry);
  for (const std::string& name : defines_.names()) {
    try {
      defines_.check(name);
    } catch (const Defines::Broken&) {
      report_.follow_up();
    } catch (const Failure& failure) {
      // A missing value counts for the flows that use the define.
      if (!failure.unset) report_.follow_up();
    }
  }
}

std::optional<Expr> Params::parse(const std::string& text, const Location& where,
                                  const Defines::IsTaken& is_taken) {
  try {
    return root().defines_.expand(text, where, is_taken);
  } catch (const Defines::Broken&) {
    report_.follow_up();
  } catch (const Failure& failure) {
    count(failure);
  }
  return std::nullopt;
}

void Params::declare(ParamSpec spec, const Literal* given, Params* giver) {
  const std::string name = spec.name;
  params_[name] = {std::move(spec), given, giver};
}

std::optional<Literal> Params::resolve(const Literal& raw, Splice splice) {
  try {
    return expand(raw, splice, false);
  } catch (const Failure& failure) {
    count(failure);
    return std::nullopt;
  }
}

std::optional<Literal> Params::value_of(const std::string& name) {
  try {
    return read(name, params_.at(name).spec.where, Splice::plain);
  } catch (const Failure& failure) {
    count(failure);
    return std::nullopt;
  }
}

const Literal& Params::as_written(const std::string& name) const {
  return params_.at(name).written;
}

std::vector<std::string> Params::names() const {
  std::vector<std::string> all = outer_ != nullptr ? outer_->names() : std::vector<std::string>{};
  for (const auto& param : params_) all.push_back(param.first);
  return all;
}

Location Params::origin_of(const std::string& word, const Location& where) const {
  if (outer_ != nullptr) return outer_->origin_of(word, where);
  const auto [first, last] = spliced_words_.equal_range(word);
  const auto found =
      std::find_if(first, last, [&](const auto& one) { return one.second.first == where; });
  return found == last ? where : found->second.second;
}

void Params::fail(const Location& where, std::string message, std::string fix) {
  report_.error(where, std::move(message), std::move(fix));
  throw Failure{};
}

void Params::count(const Failure& failure) {
  report_.follow_up();
  if (failure.unset) report_.tally.unset.push_back(*failure.unset);
}

Literal Params::read(const std::string& name, const Location& where, Splice splice) {
  const auto found = params_.find(name);
  // In its own default, a subgraph's param stands for the graph's param that it shadows.
  const bool hidden = found == params_.end() || found->second.evaluating;
  if (hidden && outer_ != nullptr && outer_->params_.contains(name))
    return outer_->read(name, where, splice);
  if (found == params_.end()) {
    report_.unknown(where, "param", name, names());
    throw Failure{};
  }
  Param& param = found->second;
  if (param.failure) throw Failure(*param.failure);
  std::vector<std::string>& reading = root().reading_;
  if (param.evaluating) {
    fail(where,
         fmt::format("params are defined through each other: {} -> {}",
                     fmt::join(std::ranges::find(reading, name), reading.end(), " -> "), name),
         "give one of them a plain value");
  }
  if (reading.size() >= limits::param_depth) {
    report_.fatal(where, fmt::format("params are defined through each other more than {} deep",
                                     limits::param_depth));
  }
  std::optional<Literal>& value = param.values.at(static_cast<std::size_t>(splice));
  if (!value) {
    param.evaluating = true;
    reading.push_back(name);
    try {
      value = evaluate(param, splice);
    } catch (const Failure& failure) {
      param.failure = failure;
    }
    reading.pop_back();
    param.evaluating = false;
  }
  if (!value) throw Failure(param.failure.value_or(Failure{}));
  report_.spend(value->bytes(), where);
  return *value;
}

Literal Params::evaluate(Param& param, Splice splice) {
  const ParamSpec& spec = param.spec;
  const bool is_path = spec.type == "path";
  if (is_path || spec.type == "text") splice = Splice::plain;
  Literal value =
      param.given != nullptr ? param.giver->expand(*param.given, splice, false) : Literal();
  if (value.is<Literal::None>()) value = expand(spec.default_value, splice, false);
  if (value.is<Literal::None>() ||
      (is_path && value.is<std::string>() && value.as<std::string>().empty())) {
    if (spec.optional || spec.default_value.str().find("${") != std::string::npos) return {};
    if (outer_ == nullptr) throw Failure{UnsetParam{spec.name, spec.help, spec.where}};
    fail(spec.where, fmt::format("the subgraph's param {} has no value", in_quotes(spec.name)),
         fmt::format("set {} where the subgraph is used", spec.name));
  }
  if (depth_of(value) > limits::key_depth) {
    fail(value.where, fmt::format("the value nests more than {} deep", limits::key_depth));
  }
  const std::optional<Literal> checked = spec.check(value, report_);
  if (!checked) throw Failure{};
  param.written = *checked;
  // A subgraph's paths are made absolute by the options that they end up in.
  return is_path && outer_ == nullptr ? absolute_paths(*checked) : *checked;
}

Literal Params::expand(const Literal& raw, Splice splice, bool nested) {
  if (raw.is<std::string>()) return expand_text(raw, splice);
  if (nested && entries_of(&raw).size() == 1 && raw.find("value") != nullptr)
    splice = Splice::plain;
  Literal result = raw;
  std::optional<Failure> failed;
  const auto expand_part = [&](Literal& part) {
    try {
      part = expand(part, splice, true);
    } catch (const Failure& failure) {
      if (!failed) failed = failure;
    }
  };
  if (result.is<Literal::List>()) std::ranges::for_each(result.as<Literal::List>(), expand_part);
  if (result.is<Literal::Table>()) {
    auto& entries = result.as<Literal::Table>();
    std::ranges::for_each(entries, expand_part, &Literal::Entry::value);
    std::erase_if(entries,
                  [](const Literal::Entry& entry) { return entry.value.is<Literal::None>(); });
  }
  if (failed) throw Failure(*failed);
  return result;
}

Literal Params::expand_text(const Literal& raw, Splice splice) {
  std::vector<TemplatePiece> pieces;
  try {
    pieces = split_template(raw.as<std::string>());
  } catch (const InputError& error) {
    fail(raw.where, error.what());
  }
  if (pieces.size() == 1 && pieces[0].is_expression)
    return compute(pieces[0].text, raw.where, splice);
  std::string text;
  for (const TemplatePiece& piece : pieces) {
    if (!piece.is_expression) {
      text += piece.text;
      continue;
    }
    const Literal value = compute(piece.text, raw.where, piece.in_quotes ? Splice::plain : splice);
    if (value.is<Literal::None>() && splice == Splice::plain) return located({}, raw.where);
    text += spliced(value, piece, raw.where, splice);
    if (text.size() > limits::value_bytes) {
      fail(raw.where, fmt::format("the value grows past {} bytes", limits::value_bytes),
           "look for params that repeat each other many times");
    }
  }
  return located(text, raw.where);
}

Literal Params::compute(const std::string& expression, const Location& where, Splice splice) {
  std::vector<std::string> inputs;
  try {
    const Expr parsed = root().defines_.expand(expression, where, [&](const std::string& name) {
      return params_.contains(name) || root().params_.contains(name);
    });
    // A define that follows the run stays an expression, as a param that holds one does.
    bool follows_run = false;
    for_each_part(parsed, [&](const Expr& part) {
      follows_run = follows_run || (part.kind == Expr::Kind::name && !define_behind(part).empty() &&
                                    holds(run_words, part.name.substr(0, part.name.find('.'))));
    });
    if (follows_run && is_identifier(expression)) return located(expression + "()", where);
    Expr result = fold(parsed, [&](const Expr& name) {
      const Report::Context context(report_, define_behind(name));
      Literal value = read(name.name, where, splice);
      inputs.push_back(fmt::format("{} = {} ({})", name.name, value.brief(), value.where.str()));
      return Expr::constant(std::move(value));
    });
    if (result.kind != Expr::Kind::constant) {
      fail(where, in_quotes(result.str()) + " cannot be worked out before the run",
           "move it out of ${...}");
    }
    locate_parts(result.value, where);
    return std::move(result.value);
  } catch (const Defines::Broken&) {
    throw Failure{};
  } catch (const InputError& error) {
    fail(where, error.what(), inputs.empty() ? "" : "check " + listed(inputs));
  }
}

std::string Params::spliced(const Literal& value, const TemplatePiece& piece, const Location& where,
                            Splice splice) {
  const bool is_text = value.is<std::string>();
  std::string text = is_text ? value.as<std::string>() : value.str();
  if (splice == Splice::plain) return text;
  if (piece.in_quotes) return within_quotes(text);
  if (!is_text) return "(" + Expr::constant(value).str() + ")";
  try {
    const Expr inner = parse_expr(text, root().defines_.names());
    for_each_part(inner, [&](const Expr& part) {
      if (part.kind != Expr::Kind::name || origin_of(part.name, where) != where) return;
      root().spliced_words_.insert({part.name, {where, origin_of(part.name, value.where)}});
    });
  } catch (const InputError& error) {
    fail(value.where, error.what(),
         "to use a param as text in an expression, put its ${...} in single quotes");
  }
  return "(" + text + ")";
}

}  // namespace flowrun
