#pragma once

#include <span>

#include "core/literal.h"

// The language's arithmetic on host values, as in Python: flags count as 0 and 1, and integers
// stay integers. Each function throws InputError on values that it cannot take.
namespace flowrun::host {

using Args = std::span<const Literal>;

double real(const Literal& value);

Literal add(Args args);
Literal subtract(Args args);
Literal multiply(Args args);
Literal divide(Args args);
Literal floor_divide(Args args);
Literal modulo(Args args);
Literal power(Args args);
Literal negate(Args args);

bool equal(const Literal& a, const Literal& b);
bool less(const Literal& a, const Literal& b);

/// An integer as it is; any other number through `rounding`, to an integer.
Literal rounded(const Literal& value, double (*rounding)(double));
/// The smallest or largest of two values, or of one list. A NaN wins, as it does in tensors.
Literal extreme(Args args, bool largest);
Literal length(Args args);
Literal contains(Args args);
/// Ends in up to two 2s, and splits the rest as evenly as it can, into even numbers if possible.
Literal strides(Args args);

}  // namespace flowrun::host
