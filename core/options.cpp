#include "core/options.h"

#include <fmt/format.h>

#include <stdexcept>

namespace flowrun {
namespace {

template <class T>
const T& option_as(const Literal& value, std::string_view name) {
  if (!value.is<T>()) {
    throw std::logic_error(fmt::format("the option '{}' is not read as it is declared", name));
  }
  return value.as<T>();
}

double option_number(const Literal& value, std::string_view name) {
  return value.is_number() ? value.number() : option_as<double>(value, name);
}

template <class T, class Read>
std::vector<T> option_list(const Literal& list, std::string_view name, Read read) {
  std::vector<T> result;
  for (const Literal& element : option_as<Literal::List>(list, name)) {
    result.push_back(read(element, name));
  }
  return result;
}

}  // namespace

bool Options::has(std::string_view name) const {
  const Literal* value = values.find(name);
  return value != nullptr && !value->is<Literal::None>();
}

const Literal& Options::literal(std::string_view name) const {
  if (!has(name)) throw std::logic_error(fmt::format("the option '{}' is not set", name));
  return *values.find(name);
}

bool Options::flag(std::string_view name) const { return option_as<bool>(literal(name), name); }

std::int64_t Options::integer(std::string_view name) const {
  return option_as<std::int64_t>(literal(name), name);
}

double Options::number(std::string_view name) const { return option_number(literal(name), name); }

const std::string& Options::text(std::string_view name) const {
  return option_as<std::string>(literal(name), name);
}

std::vector<std::int64_t> Options::integers(std::string_view name) const {
  return option_list<std::int64_t>(literal(name), name, option_as<std::int64_t>);
}

std::vector<double> Options::numbers(std::string_view name) const {
  return option_list<double>(literal(name), name, option_number);
}

std::vector<std::string> Options::texts(std::string_view name) const {
  return option_list<std::string>(literal(name), name, option_as<std::string>);
}

const Expr& Options::expression(std::string_view name) const {
  const auto found = expressions.find(name);
  if (found == expressions.end()) {
    throw std::logic_error(fmt::format("the option '{}' is no schedule", name));
  }
  return found->second;
}

}  // namespace flowrun
