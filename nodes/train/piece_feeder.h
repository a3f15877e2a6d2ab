#pragma once

#include <functional>
#include <vector>

#include "runtime/model.h"

namespace flowrun {

/// Takes a long file's pieces to a method that does not declare `streams`.
struct PieceFeeder {
  /// Its outputs, for some of the signal. It gets a stream only if the model keeps its place.
  using Method = std::function<std::vector<Value>(std::vector<NamedValue> inputs, Stream* stream)>;

  enum class Way {
    whole,        ///< The pieces are gathered, and the last brings all results.
    windows,      ///< Overlapping windows, of which each gives what it saw all of.
    cross_faded,  ///< The same, but neighbours fade into each other where they overlap.
    in_order,     ///< Whole periods without overlap.
  };

  /// What the piece completes, or nothing yet. Inputs that are as long as the first signal among
  /// them are cut like it.
  [[nodiscard]] std::vector<Value> feed(const std::vector<NamedValue>& inputs, Stream& stream,
                                        const Method& method) const;

  [[nodiscard]] std::int64_t periods_in(double frames) const {
    return 1 + (static_cast<std::int64_t>(frames) / period);
  }

  Way way = Way::whole;
  // In frames of the input.
  std::int64_t period = 1;  ///< Windows begin at its multiples.
  double past = 0;
  double future = 0;
};

}  // namespace flowrun
