#include "runtime/recompute.h"

#include <ATen/ATen.h>
#include <ATen/SequenceNumber.h>
#include <ATen/ThreadLocalState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "runtime/ranks/taped_sum.h"

namespace flowrun {
namespace {

using Tensors = std::vector<Tensor>;
using Computation = std::function<Tensors(const Tensors&)>;

thread_local Recomputing* recomputing = nullptr;
thread_local bool tape_must_stay = false;

/// The blocks inside a block run plainly.
struct InsideBlock {
  InsideBlock() = default;
  InsideBlock(const InsideBlock&) = delete;
  InsideBlock& operator=(const InsideBlock&) = delete;
  ~InsideBlock() { recomputing = outer; }

  Recomputing* outer = std::exchange(recomputing, nullptr);
};

bool has_tape(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// The weights on the tape between the inputs and the outputs. Nothing if that tape cannot be
/// recorded again from them.
std::optional<Tensors> weights_between(const Tensors& inputs, const Tensors& outputs,
                                       std::uint64_t first_node) {
  std::unordered_set<torch::autograd::Edge> seen;
  for (const Tensor& input : inputs) {
    if (has_tape(input)) seen.insert(torch::autograd::impl::gradient_edge(input));
  }
  std::vector<torch::autograd::Edge> open;
  for (const Tensor& output : outputs) {
    if (has_tape(output)) open.push_back(torch::autograd::impl::gradient_edge(output));
  }
  Tensors weights;
  while (!open.empty()) {
    const torch::autograd::Edge edge = open.back();
    open.pop_back();
    if (!edge.is_valid() || !seen.insert(edge).second) continue;
    if (const auto* leaf = dynamic_cast<torch::autograd::AccumulateGrad*>(edge.function.get())) {
      weights.push_back(leaf->variable);
    } else if (edge.function->sequence_nr() < first_node || exchanges_gradients(*edge.function)) {
      return std::nullopt;
    } else {
      std::ranges::copy(edge.function->next_edges(), std::back_inserter(open));
    }
  }
  return weights;
}

struct Rerun : torch::CustomClassHolder {
  Computation compute;
  std::size_t inputs = 0;
  at::ThreadLocalState modes;  ///< Autocast, for one.
};

/// Those of the inputs, and then of the weights. `given` has the inputs, and then the outputs'
/// gradients.
Tensors rerun_gradients(const Rerun& rerun, const Tensors& given, const Tensors& weights,
                        const std::vector<bool>& wanted, bool taped) {
  const at::AutoGradMode tape(true);
  const InsideBlock inside;
  Tensors sources(given.begin(), given.begin() + static_cast<std::ptrdiff_t>(rerun.inputs));
  for (Tensor& input : sources) {
    if (has_tape(input)) input = taped ? input.alias() : input.detach().requires_grad_(true);
  }
  Tensors outputs;
  {
    const at::ThreadLocalStateGuard as_before(rerun.modes);
    outputs = rerun.compute(sources);
  }
  Tensors roots;
  Tensors seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!has_tape(outputs[i]) || !given[rerun.inputs + i].defined()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(given[rerun.inputs + i]);
  }
  sources.insert(sources.end(), weights.begin(), weights.end());
  Tensors targets;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (wanted[i]) targets.push_back(sources[i]);
  }
  Tensors gradients(sources.size());
  if (roots.empty() || targets.empty()) return gradients;
  const Tensors found =
      torch::autograd::grad(roots, targets, seeds, taped, taped, /*allow_unused=*/true);
  for (std::size_t i = 0, next = 0; i < sources.size(); ++i) {
    if (wanted[i]) gradients[i] = found[next++];
  }
  return gradients;
}

Tensors without_tape(const Computation& compute, const Tensors& inputs,
                     const std::function<bool()>& may_rerun);

struct Recomputed : torch::autograd::Function<Recomputed> {
  struct Results {
    c10::intrusive_ptr<Rerun> rerun;
    Tensors sources;  ///< The inputs, which may be undefined, and then the weights.
    Tensors outputs;
  };

  /// `taped_sources` are those that need gradients. The outputs are those that have a tape.
  static Tensors forward(torch::autograd::AutogradContext* context,
                         at::TensorList /*taped_sources*/, const Results& results) {
    context->saved_data["rerun"] = c10::IValue::make_capsule(results.rerun);
    context->save_for_backward(results.sources);
    context->set_materialize_grads(false);
    Tensors detached;
    c10::List<bool> taped;
    for (const Tensor& output : results.outputs) {
      taped.push_back(has_tape(output));
      if (has_tape(output)) detached.push_back(output.detach());
    }
    context->saved_data["taped"] = taped;
    return detached;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& seeds) {
    const auto rerun =
        c10::static_intrusive_pointer_cast<Rerun>(context->saved_data["rerun"].toCapsule());
    const Tensors sources = context->get_saved_variables();
    std::vector<bool> wanted;
    std::size_t edge = 0;
    for (const Tensor& source : sources)
      wanted.push_back(has_tape(source) && context->needs_input_grad(edge++));
    const auto first_weight = sources.begin() + static_cast<std::ptrdiff_t>(rerun->inputs);
    Tensors given(sources.begin(), first_weight);
    auto seed = seeds.begin();
    for (const bool taped : context->saved_data["taped"].toBoolList())
      given.push_back(taped ? *seed++ : Tensor());

    // For a gradient penalty, the backward pass is a block in its turn.
    const bool twice = at::GradMode::is_enabled();
    const Computation differentiate =
        [=, weights = Tensors(first_weight, sources.end())](const Tensors& all) {
          return rerun_gradients(*rerun, all, weights, wanted, twice);
        };
    const Tensors found =
        twice ? without_tape(differentiate, given, [] { return true; }) : differentiate(given);
    Tensors gradients;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (has_tape(sources[i])) gradients.push_back(found[i]);
    }
    gradients.emplace_back();
    return gradients;
  }
};

/// Records the tape once, to learn which weights it leads to, and then lets it go.
Tensors without_tape(const Computation& compute, const Tensors& inputs,
                     const std::function<bool()>& may_rerun) {
  const std::uint64_t first_node = at::sequence_number::peek();
  Tensors outputs = compute(inputs);
  if (std::ranges::none_of(outputs, has_tape) || !may_rerun()) return outputs;
  const std::optional<Tensors> weights = weights_between(inputs, outputs, first_node);
  if (!weights) return outputs;

  Recomputed::Results results{c10::make_intrusive<Rerun>(), inputs, outputs};
  results.rerun->compute = compute;
  results.rerun->inputs = inputs.size();
  results.sources.insert(results.sources.end(), weights->begin(), weights->end());
  Tensors taped_sources;
  std::ranges::copy_if(results.sources, std::back_inserter(taped_sources), has_tape);
  const Tensors replaced = Recomputed::apply(at::TensorList(taped_sources), results);
  auto next = replaced.begin();
  for (Tensor& output : outputs) {
    if (has_tape(output)) output = *next++;
  }
  return outputs;
}

}  // namespace

Tensor run_block(const std::vector<Tensor>& inputs, const BlockFunction& block) {
  if (!Recomputing::applies()) return block(inputs);
  const InsideBlock inside;
  const Recomputing* const own = inside.outer;
  tape_must_stay = false;
  const std::int64_t versions = own->buffer_versions();
  return without_tape([block](const Tensors& given) { return Tensors{block(given)}; }, inputs,
                      [&] { return !tape_must_stay && own->buffer_versions() == versions; })[0];
}

void keep_tape() { tape_must_stay = true; }

Recomputing::Recomputing(const Model* model) : model_(model) { recomputing = this; }

Recomputing::~Recomputing() { recomputing = nullptr; }

bool Recomputing::applies() { return recomputing != nullptr && at::GradMode::is_enabled(); }

std::int64_t Recomputing::buffer_versions() const {
  if (model_ == nullptr) return 0;
  std::int64_t sum = 0;
  for (const ModelTensor& entry : model_->tensors()) {
    if (entry.role != ModelTensor::Role::parameter) sum += entry.tensor._version();
  }
  return sum;
}

}  // namespace flowrun
