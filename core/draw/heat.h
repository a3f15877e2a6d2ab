#pragma once

#include <string>
#include <vector>

#include "core/draw/diagram.h"

namespace flowrun::draw {

/// Turns measured time into colours and words.
class Heat {
 public:
  explicit Heat(const DrawOptions& options);

  [[nodiscard]] bool measured() const { return total_ > 0; }

  /// Colours a node, or a folded subgraph by the sum of its nodes, and adds its time.
  void paint(Box& box) const;

  /// What the times and colours mean.
  [[nodiscard]] std::string caption() const;
  static std::vector<Swatch> legend();

 private:
  const DrawOptions* options_;
  double total_;
};

}  // namespace flowrun::draw
