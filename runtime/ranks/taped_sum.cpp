#include "runtime/ranks/taped_sum.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "runtime/ranks.h"

namespace flowrun {
namespace {

struct SumTerms : torch::CustomClassHolder {
  Ranks* ranks = nullptr;
  double weight = 0;
  double factor = 0;
  Exchanged exchanged = Exchanged::both_ways;
  int last_pass = -1;
};

SumTerms& terms_of(const torch::autograd::AutogradContext& context) {
  return *c10::static_intrusive_pointer_cast<SumTerms>(context.saved_data.at("terms").toCapsule());
}

struct TapedSum : torch::autograd::Function<TapedSum> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& own,
                        const SumTerms& terms) {
    context->saved_data["terms"] = c10::IValue::make_capsule(c10::make_intrusive<SumTerms>(terms));
    if (terms.exchanged == Exchanged::backward) return own.detach();
    // Zeros, since a rank without items may hold NaN.
    Tensor total = terms.factor == 0 ? at::zeros(own.sizes(), own.options())
                                     : own.clone(at::MemoryFormat::Contiguous);
    if (terms.factor != 0 && terms.factor != 1) total.mul_(terms.factor);
    if (terms.exchanged != Exchanged::later)
      terms.ranks->all_reduce(total.is_complex() ? at::view_as_real(total) : total);
    return total;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    SumTerms& terms = terms_of(*context);
    terms.last_pass = torch::autograd::get_current_graph_task_id();
    SumTerms back = terms;
    back.factor = terms.weight;
    const bool agreed =
        terms.exchanged == Exchanged::forward || terms.exchanged == Exchanged::later;
    back.exchanged = agreed ? Exchanged::backward : Exchanged::both_ways;
    Tensor mean = apply(gradients[0], back);
    if (terms.factor != terms.weight) mean = mean * (terms.factor / terms.weight);
    return {mean, Tensor()};
  }
};

using TapedSumNode = torch::autograd::CppNode<TapedSum>;

}  // namespace

Tensor taped_sum(const Tensor& own, const BatchShare& share, double factor, Exchanged exchanged) {
  SumTerms terms;
  terms.ranks = &share.ranks();
  terms.weight = share.weight();
  terms.factor = factor;
  terms.exchanged = exchanged;
  return TapedSum::apply(own, terms);
}

bool exchanges_gradients(const torch::autograd::Node& node) {
  if (typeid(node) != typeid(TapedSumNode)) return false;
  const Exchanged exchanged = terms_of(static_cast<const TapedSumNode&>(node).ctx_).exchanged;
  return exchanged == Exchanged::both_ways || exchanged == Exchanged::backward;
}

bool is_still_to_run(const torch::autograd::Node& node) {
  return terms_of(static_cast<const TapedSumNode&>(node).ctx_).last_pass !=
         torch::autograd::get_current_graph_task_id();
}

}  // namespace flowrun
