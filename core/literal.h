#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/diagnostic.h"

namespace flowrun {

/// A value of a graph file or of a host expression. Tables keep the order they were written in.
struct Literal {
  struct Entry;
  using None = std::monostate;
  using List = std::vector<Literal>;
  using Table = std::vector<Entry>;
  using Data = std::variant<None, bool, std::int64_t, double, std::string, List, Table>;

  Data data;
  Location where;

  // Defined out of line, where `Entry` is complete.
  Literal();
  Literal(bool value);
  Literal(int value);
  Literal(std::int64_t value);
  Literal(double value);
  Literal(const char* value);
  Literal(std::string value);
  Literal(List value);
  Literal(Table value);

  template <class T>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<T>(data);
  }
  template <class T>
  [[nodiscard]] T& as() {
    return std::get<T>(data);
  }
  template <class T>
  [[nodiscard]] const T& as() const {
    return std::get<T>(data);
  }
  [[nodiscard]] bool is_number() const { return is<std::int64_t>() || is<double>(); }
  [[nodiscard]] double number() const {
    return is<double>() ? as<double>() : static_cast<double>(as<std::int64_t>());
  }

  /// The entry of a table, or null when there is none or this is no table.
  [[nodiscard]] const Literal* find(std::string_view key) const;

  /// The value as inline TOML.
  [[nodiscard]] std::string str() const;
  /// `str()`, cut short for a message.
  [[nodiscard]] std::string brief() const;
  /// Roughly the length of `str()`, without making it.
  [[nodiscard]] std::size_t bytes() const;
};

struct Literal::Entry {
  std::string key;
  Literal value;
  Location key_where = {};
};

/// The key as TOML: bare where it may be, else quoted.
std::string toml_key(const std::string& key);

/// A TOML string with the bytes that are not UTF-8 restored, as `Literal::str` wrote them.
std::string with_bytes_unescaped(std::string_view text);

}  // namespace flowrun
