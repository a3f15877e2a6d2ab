#pragma once

#include <functional>
#include <optional>

#include "core/expr/expr.h"

namespace flowrun {

/// Gives what a leaf that is no constant stands for.
using Substitute = std::function<Expr(const Expr& leaf)>;

/// Works out every part that needs only constants, after putting each leaf through `substitute`.
/// The side that a constant `and`, `or` or `where` does not take is dropped unread. Throws
/// InputError on bad arithmetic.
Expr fold(const Expr& expr, const Substitute& substitute = {});

/// Whether a folded expression is always true or always false, where that is plain to see.
std::optional<bool> constant_truth(const Expr& expr);

}  // namespace flowrun
