#include "nodes/kernels/lstm/cell.h"

#include "nodes/kernels/simd_math.h"

namespace flowrun::kernels::lstm {
namespace {

using simd::load;
using simd::store;
using simd::Vec;

struct Gates {
  Vec input;
  Vec forget;
  Vec candidate;
  Vec output;
};

Gates load_gates(const float* from, std::int64_t width) {
  return {load(from), load(from + width), load(from + (2 * width)), load(from + (3 * width))};
}

void store_gates(float* to, std::int64_t width, const Gates& gates) {
  store(to, gates.input);
  store(to + width, gates.forget);
  store(to + (2 * width), gates.candidate);
  store(to + (3 * width), gates.output);
}

}  // namespace

template <>
void cell_forward<simd::target>(const Cell& cell, const float* bias, float* output) {
  for (std::int64_t unit = 0; unit < cell.width; unit += simd::lanes) {
    const Gates sums = load_gates(cell.gates + unit, cell.width);
    const Gates biases = load_gates(bias + unit, cell.width);
    const Gates gates{.input = simd::sigmoid(sums.input + biases.input),
                      .forget = simd::sigmoid(sums.forget + biases.forget),
                      .candidate = simd::tanh(sums.candidate + biases.candidate),
                      .output = simd::sigmoid(sums.output + biases.output)};
    const Vec state =
        (gates.forget * load(cell.state_before + unit)) + (gates.input * gates.candidate);
    store_gates(cell.gates + unit, cell.width, gates);
    store(cell.state + unit, state);
    store(output + unit, gates.output * simd::tanh(state));
  }
}

template <>
void cell_backward<simd::target>(const Cell& cell, const float* output_gradient,
                                 float* state_gradient, float* gate_gradient) {
  for (std::int64_t unit = 0; unit < cell.width; unit += simd::lanes) {
    const Gates gates = load_gates(cell.gates + unit, cell.width);
    const Vec squashed = simd::tanh(load(cell.state + unit));
    const Vec at_output = load(output_gradient + unit);
    const Vec at_state =
        load(state_gradient + unit) + (at_output * gates.output * (1 - (squashed * squashed)));
    store_gates(
        gate_gradient + unit, cell.width,
        {.input = at_state * gates.candidate * gates.input * (1 - gates.input),
         .forget = at_state * load(cell.state_before + unit) * gates.forget * (1 - gates.forget),
         .candidate = at_state * gates.input * (1 - (gates.candidate * gates.candidate)),
         .output = at_output * squashed * gates.output * (1 - gates.output)});
    store(state_gradient + unit, at_state * gates.forget);
  }
}

}  // namespace flowrun::kernels::lstm
