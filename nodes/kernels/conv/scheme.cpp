#include "nodes/kernels/conv/scheme.h"

#include <ATen/ATen.h>

#include <complex>
#include <map>
#include <mutex>
#include <numbers>

namespace flowrun::kernels::conv {
namespace {

using Point = std::complex<double>;

std::vector<float> floats_in(const at::Tensor& matrix) {
  const at::Tensor dense = matrix.to(at::kFloat).contiguous();
  return {dense.data_ptr<float>(), dense.data_ptr<float>() + dense.numel()};
}

/// Besides infinity. Further real points would round badly, so long kernels take complex ones.
std::vector<Point> points_for(std::int64_t inputs) {
  if (inputs == 3) return {1, -1};
  if (inputs == 4) return {0, 1, -1};
  if (inputs == 5) return {0, 1, -1, 0.5};
  if (inputs == 6) return {0, 0.625, -0.625, 1.5, -1.5};
  std::vector<Point> points = {0.5, -0.5, 1, -1, 2, -2};
  if (inputs > 7) points.insert(points.begin(), 0);
  if (inputs <= Scheme::most_real_inputs) return points;
  for (const double turn : {1.0 / 3, 1.0 / 2, 2.0 / 3})
    points.push_back(std::polar(1.0, turn * std::numbers::pi));
  return points;
}

/// The factors of each product, from a polynomial's coefficients: [products, size]. A complex point
/// takes three, which are the real part of the value there, its imaginary part, and their sum.
at::Tensor factors_at(const std::vector<Point>& points, std::int64_t size) {
  std::vector<double> rows;
  for (const Point& point : points) {
    for (int part = 0; part < (point.imag() == 0 ? 1 : 3); ++part) {
      Point power = 1;
      for (std::int64_t degree = 0; degree < size; ++degree, power *= point)
        rows.push_back((part != 1 ? power.real() : 0) + (part != 0 ? power.imag() : 0));
    }
  }
  rows.resize(rows.size() + size);
  rows.back() = 1;
  return at::tensor(rows, at::kDouble).view({-1, size});
}

/// The transpose of a product of polynomials, which is evaluated at the points and interpolated.
Scheme interpolating(std::int64_t taps, std::int64_t inputs) {
  const std::vector<Point> points = points_for(inputs);
  const at::Tensor factors = factors_at(points, inputs);
  const at::Tensor unit = at::eye(factors.size(0), at::kDouble);
  // Each real or imaginary part of a value: from the coefficients, and from the products.
  std::vector<at::Tensor> of_coefficients = {factors[-1]};
  std::vector<at::Tensor> of_products = {unit[-1]};
  std::int64_t row = 0;
  for (const Point& point : points) {
    const bool is_real = point.imag() == 0;
    of_coefficients.push_back(factors[row]);
    of_products.push_back(is_real ? unit[row] : unit[row] - unit[row + 1]);
    if (!is_real) {
      of_coefficients.push_back(factors[row + 1]);
      of_products.push_back(unit[row + 2] - unit[row] - unit[row + 1]);
    }
    row += is_real ? 1 : 3;
  }
  const std::int64_t outputs = inputs + 1 - taps;
  return {taps,
          outputs,
          inputs,
          factors.size(0),
          floats_in(at::linalg_solve(at::stack(of_coefficients), at::stack(of_products)).t()),
          floats_in(factors_at(points, taps)),
          floats_in(factors_at(points, outputs).t())};
}

Scheme plain_sum(std::int64_t taps) {
  const std::vector<float> identity = floats_in(at::eye(taps));
  return {taps, 1, taps, taps, identity, identity, std::vector<float>(taps, 1)};
}

Scheme scaling(std::int64_t outputs) {
  const std::vector<float> identity = floats_in(at::eye(outputs));
  return {1, outputs, outputs, outputs, identity, std::vector<float>(outputs, 1), identity};
}

}  // namespace

const Scheme& scheme_for(std::int64_t taps, std::int64_t outputs) {
  static std::mutex mutex;
  static std::map<std::pair<std::int64_t, std::int64_t>, Scheme> schemes;
  const std::scoped_lock lock(mutex);
  Scheme& scheme = schemes[{taps, outputs}];
  if (scheme.taps == 0) {
    scheme = outputs == 1 ? plain_sum(taps)
             : taps == 1  ? scaling(outputs)
                          : interpolating(taps, outputs + taps - 1);
  }
  return scheme;
}

std::int64_t most_outputs(std::int64_t taps) {
  constexpr std::int64_t complex_inputs = 14;
  if (taps <= 2) return taps == 1 ? 1 : 5;
  return (taps <= 5 ? Scheme::most_real_inputs : complex_inputs) + 1 - taps;
}

}  // namespace flowrun::kernels::conv
