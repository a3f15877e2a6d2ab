#include "core/expr/functions.h"

namespace flowrun {

bool is_true(const Literal& value) {
  if (value.is<bool>()) return value.as<bool>();
  if (value.is_number()) return value.number() != 0;
  if (value.is<std::string>()) return !value.as<std::string>().empty();
  if (value.is<Literal::List>()) return !value.as<Literal::List>().empty();
  return !value.is<Literal::None>();
}

}  // namespace flowrun
