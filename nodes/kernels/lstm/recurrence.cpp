#include "nodes/kernels/lstm/recurrence.h"

#include <ATen/ATen.h>

#include "nodes/kernels/floats.h"
#include "nodes/kernels/lstm/cell.h"
#include "nodes/kernels/matrix/product.h"
#include "runtime/parallel.h"

namespace flowrun::kernels::lstm {
namespace {

/// Finds the cells of a trace.
struct CellGrid {
  explicit CellGrid(const Trace& trace)
      : times(trace.states.size(0) - 1),
        batch(trace.states.size(1)),
        width(trace.states.size(2)),
        gate_stride(trace.gates.stride(0)),
        gates(trace.gates.data_ptr<float>()),
        states(trace.states.data_ptr<float>()) {}

  /// Calls `visit(cell, row)` for each item at one time.
  template <typename Visit>
  void for_each_cell(std::int64_t time, const Visit& visit) const {
    constexpr std::int64_t grain = 2048;
    parallel_for(batch, grain / width, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = (time * batch) + begin; row < (time * batch) + end; ++row) {
        visit(Cell{.width = width,
                   .gates = gates + (row * gate_stride),
                   .state_before = states + (row * width),
                   .state = states + ((row + batch) * width)},
              row);
      }
    });
  }

  /// The rows of one time.
  [[nodiscard]] matrix::View rows_at(std::int64_t time, const matrix::View& all) const {
    return all.some_rows(time * batch, batch);
  }

  std::int64_t times;
  std::int64_t batch;
  std::int64_t width;
  std::int64_t gate_stride;
  float* gates;
  float* states;
};

}  // namespace

at::Tensor empty_gates(std::int64_t rows, std::int64_t width) {
  constexpr std::int64_t cache_line = 16;
  return at::empty_strided({rows, 4 * width}, {(4 * width) + cache_line, 1}, at::kFloat);
}

at::Tensor run_forward(InstructionSet set, const Trace& trace, const at::Tensor& hidden_weight,
                       const at::Tensor& bias, const at::Tensor& start) {
  const CellGrid grid(trace);
  const auto weight = matrix::PackedMatrix::of_weight(set, hidden_weight);
  at::Tensor output = at::empty({grid.times, grid.batch, grid.width}, at::kFloat);
  const matrix::View output_rows = matrix::view_of(output.flatten(0, 1));
  auto* const outputs = output.data_ptr<float>();
  const auto* const biases = floats_of(bias);
  trace.states[0].zero_();
  if (start.defined()) {
    trace.states[0].copy_(start[1]);
    weight.multiply(matrix::view_of(start[0]), grid.gates, grid.gate_stride, /*add=*/true);
  }
  for (std::int64_t time = 0; time < grid.times; ++time) {
    if (time > 0) {
      weight.multiply(grid.rows_at(time - 1, output_rows),
                      grid.gates + (time * grid.batch * grid.gate_stride), grid.gate_stride,
                      /*add=*/true);
    }
    grid.for_each_cell(time, [&](const Cell& cell, std::int64_t row) {
      FLOWRUN_KERNEL(set, cell_forward)(cell, biases, outputs + (row * grid.width));
    });
  }
  return output;
}

at::Tensor run_backward(InstructionSet set, const Trace& trace, const at::Tensor& hidden_weight,
                        const at::Tensor& output_gradient) {
  const CellGrid grid(trace);
  const matrix::PackedMatrix weight(set, hidden_weight);
  at::Tensor gate_gradient = empty_gates(grid.times * grid.batch, grid.width);
  const at::Tensor hidden_gradient = output_gradient.clone(at::MemoryFormat::Contiguous);
  const at::Tensor state_gradient = at::zeros({grid.batch, grid.width}, at::kFloat);
  const matrix::View gate_rows = matrix::view_of(gate_gradient);
  auto* const at_gates = gate_gradient.data_ptr<float>();
  auto* const at_hidden = hidden_gradient.data_ptr<float>();
  auto* const at_state = state_gradient.data_ptr<float>();
  for (std::int64_t time = grid.times - 1; time >= 0; --time) {
    grid.for_each_cell(time, [&](const Cell& cell, std::int64_t row) {
      FLOWRUN_KERNEL(set, cell_backward)(cell, at_hidden + (row * grid.width),
                                         at_state + (row % grid.batch * grid.width),
                                         at_gates + (row * gate_rows.row_stride));
    });
    if (time > 0) {
      weight.multiply(grid.rows_at(time, gate_rows),
                      at_hidden + ((time - 1) * grid.batch * grid.width), grid.width, /*add=*/true);
    }
  }
  return gate_gradient;
}

}  // namespace flowrun::kernels::lstm
