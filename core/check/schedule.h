#pragma once

#include <optional>

#include "core/check/context.h"

namespace flowrun {

struct Schedule {
  Expr expr;
  Literal written;  ///< With defaults filled in, and spelt the same for the same meaning.
};

/// Lowers a `schedule` option to one expression; nothing after an error.
std::optional<Schedule> lower_schedule(const Literal& value, const OptionSpec& spec,
                                       const Place& place);

}  // namespace flowrun
