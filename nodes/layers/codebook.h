#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/model.h"
#include "runtime/onnx.h"

namespace flowrun {

struct CodebookSettings {
  std::int64_t size = 0;
  std::int64_t width = 0;
  double decay = 0;  ///< Of the moving averages.
  std::int64_t kmeans_iterations = 0;
  /// Starts the moving sums at centre x count, as their meaning demands, and not at the centres.
  bool weigh_start = true;
  /// An entry is dead when its usage falls below this share of the mean usage; 0 revives none. A
  /// share, unlike a count, means the same for any number of rows in a batch.
  double revive_below = 0;
};

/// The rows of all ranks that are no padding; all rows while the tensors are undefined.
struct ValidRows {
  ValidRows() = default;
  /// For the rows of [batch, width, frames], item after item.
  ValidRows(const Tensor& latent, const Lengths& frames, const BatchShare& batch);

  /// On all ranks.
  [[nodiscard]] std::int64_t count(const Tensor& rows) const;
  /// From indices among the valid rows of all ranks to those among all their rows.
  [[nodiscard]] Tensor rows_at(const Tensor& indices) const;

  const BatchShare* share = &BatchShare::whole();
  Tensor weights;  ///< 1 or 0 for each of this rank's rows.
  Tensor places;   ///< On the host.
};

/// The index of the centre [size, width] that is nearest to each row; the lowest on a tie.
Tensor nearest_center(const Tensor& rows, const Tensor& centers);
OnnxValue nearest_center(const OnnxValue& rows, const Tensor& centers);

/// Vectors that follow the rows assigned to them by moving averages, without gradients. Rows are
/// float32 [count, width], and it learns from those of all ranks.
class Codebook {
 public:
  Codebook(const Scope& scope, const CodebookSettings& settings);

  /// The index of each row's nearest entry; the lowest on a tie.
  [[nodiscard]] Tensor nearest(const Tensor& rows) const;
  [[nodiscard]] Tensor entries(const Tensor& codes) const;
  [[nodiscard]] const Tensor& table() const { return entries_; }

  /// Waits for the device only if the tensor that records it was written since the last call.
  [[nodiscard]] bool started();
  /// Fills the codebook by k-means, from the rows with the indices `first_centers`.
  void start(const Tensor& rows, const Tensor& first_centers, const ValidRows& valid = {});
  /// The same from random rows, which are distinct as far as there are enough.
  void start(const Tensor& rows, Random& random, const ValidRows& valid = {});

  /// Where the dead entries of a codebook go: the n-th onto the row n * stride + offset.
  struct Revival {
    std::int64_t stride = 0;  ///< 0 revives none.
    std::int64_t offset = 0;
  };
  /// Makes the draws for `learn`.
  [[nodiscard]] Revival draw_revival(std::int64_t valid_rows, Random& random) const;

  /// Moves each entry towards the rows that were given its code, and then dead entries onto rows,
  /// at most one onto each. `rows` and `codes` have the codebooks along their first axis, so that
  /// all of them together take the launches and exchanges of one.
  static void learn(std::span<Codebook> codebooks, const Tensor& rows, const Tensor& codes,
                    const std::vector<Revival>& revivals, const ValidRows& valid = {});

 private:
  CodebookSettings settings_;
  Tensor started_;
  Tensor usage_;  ///< The moving average of how many rows each entry gets.
  Tensor entries_;
  Tensor sums_;  ///< The moving average of the sum of those rows.
  std::optional<std::int64_t> version_seen_started_;
};

}  // namespace flowrun
