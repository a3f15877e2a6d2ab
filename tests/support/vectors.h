#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "runtime/model.h"

namespace flowrun::test {

/// One file of reference tensors under tests/data.
class Vectors {
 public:
  /// `name` is as in "encodec/rvq".
  explicit Vectors(const std::string& name);

  static std::filesystem::path path(const std::string& name);

  /// Throws if there is no such tensor.
  [[nodiscard]] Tensor operator[](const std::string& name) const;
  /// A copy of that tensor that records a tape.
  [[nodiscard]] Tensor variable(const std::string& name) const;
  /// The tensors whose names start with `prefix`, without it. Throws if there are none.
  [[nodiscard]] TensorMap under(const std::string& prefix) const;

  /// Copies those tensors into the model. Throws unless it has exactly these names and shapes.
  void load(const std::string& prefix, const Model& model) const;

 private:
  TensorMap tensors_;
};

/// Whether max |actual - expected| <= tolerance * max |expected|. The shapes must be equal, except
/// that one number may have any.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance);
/// The same for every tensor of `expected`; `actual` may hold more.
testing::AssertionResult matches(const TensorMap& actual, const TensorMap& expected,
                                 double tolerance);
/// Whether each gradient's norm, in the order of the names and 0 if it is undefined, is within a
/// thousandth of the expected one plus their median.
testing::AssertionResult norms_match(const TensorMap& gradients, const Tensor& expected);

}  // namespace flowrun::test

#define EXPECT_MATCHES(actual, expected, tolerance) \
  EXPECT_TRUE(::flowrun::test::matches(actual, expected, tolerance))
