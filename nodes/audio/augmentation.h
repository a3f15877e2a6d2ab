#pragma once

#include <string>
#include <vector>

#include "runtime/node.h"

// What the nodes that change audio by a random amount share.
namespace flowrun {

/// Draws one amount for each item: from a range, or `unchanged` for an item that is left alone.
class AmountDraw {
 public:
  AmountDraw(const Options& options, std::vector<double> range, double unchanged)
      : probability_(options.number("probability")),
        range_(std::move(range)),
        unchanged_(unchanged) {}

  [[nodiscard]] std::vector<double> operator()(Call& call) const;

 private:
  double probability_;
  std::vector<double> range_;
  double unchanged_;
};

/// Each of the `ranges` is an option with the lowest and the highest of an amount.
NodeSpec augmentation_spec(std::string type, std::string help,
                           const std::vector<OptionSpec>& ranges = {});

OptionSpec amount_option(std::string name, std::string help, double low, double high,
                         const Range& range);

}  // namespace flowrun
