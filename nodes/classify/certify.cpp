#include <ATen/ATen.h>

#include <cmath>

#include "runtime/registry.h"

// Randomised smoothing (Cohen et al., 2019).
namespace flowrun {
namespace {

/// The chance of at least `wins` in `trials`.
double binomial_tail(std::int64_t wins, std::int64_t trials, double chance) {
  const Tensor k = at::arange(wins, trials + 1, at::kDouble);
  const Tensor ways = at::scalar_tensor(trials + 1, at::kDouble).lgamma() - (k + 1).lgamma() -
                      (trials + 1 - k).lgamma();
  return (ways + k * std::log(chance) + (trials - k) * std::log1p(-chance))
      .logsumexp(0)
      .exp()
      .item<double>();
}

/// Clopper and Pearson's bound: the chance at which so many wins have the probability `risk`.
double lowest_chance(std::int64_t wins, std::int64_t trials, double risk) {
  constexpr int halvings = 44;
  double low = 0;
  double high = 1;
  for (int i = 0; i < halvings; ++i) {
    const double middle = (low + high) / 2;
    (binomial_tail(wins, trials, middle) < risk ? low : high) = middle;
  }
  return low;
}

Tensor votes_at(const Call& call, const char* port) {
  const Tensor votes = call.in(port).tensor().to(at::kCPU, at::kLong);
  if (votes.dim() != 1 || votes.numel() < 2 || votes.min().item<std::int64_t>() < 0)
    throw InputError(
        "votes must be counts [classes], as `count_votes` yields them, for two classes or more");
  return votes;
}

class CountVotesNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "count_votes",
            .help = "Counts how often each class has the highest logit.",
            .inputs = {{.name = "logits", .help = "[votes, classes]", .gradient = Gradient::stops}},
            .outputs = all_spread_as(Spread::sum, {{"votes", "[classes]"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Tensor logits = call.in("logits").tensor();
    if (logits.dim() != 2) throw InputError("it takes [votes, classes]");
    if (!logits.isfinite().all().item<bool>())
      throw std::runtime_error("the logits are not finite; the model is broken");
    call.out("votes", at::one_hot(logits.argmax(1), logits.size(1)).sum(0));
  }
};

class CertifyNode : public Node {
 public:
  static NodeSpec spec() {
    const auto votes = [](const char* name, const char* help) {
      return PortSpec{.name = name, .help = help, .gradient = Gradient::stops};
    };
    return {
        .type = "certify",
        .help =
            "From votes under Gaussian noise: a class, and the L2 radius within which it cannot "
            "change.",
        .inputs = {votes("selection", "A few votes [classes], which choose the class"),
                   votes("votes", "Many fresh votes, which bound its chance")},
        .outputs = replicated(
            {{"class", "-1 if it abstains"},
             {"radius", "0 if it abstains"},
             {"chance", "The lower bound on the class's chance"},
             {"predicted",
              "Without a radius: the class of most `votes`, or -1 if its lead may be luck"}}),
        .options = {{"deviation",
                     OptionKind::number,
                     "The votes were cast under noise of this standard deviation",
                     {},
                     above(0)},
                    {"risk",
                     OptionKind::number,
                     "How often a statement may be wrong",
                     0.001,
                     {0, 0.5, true}}},
        .placement = Placement::step};
  }

  explicit CertifyNode(const NodeSetup& setup)
      : deviation_(setup.options.number("deviation")), risk_(setup.options.number("risk")) {}

  void run(Call& call) override {
    const Tensor votes = votes_at(call, "votes");
    const auto chosen = votes_at(call, "selection").argmax().item<std::int64_t>();
    const double chance =
        lowest_chance(votes[chosen].item<std::int64_t>(), votes.sum().item<std::int64_t>(), risk_);
    const bool abstains = chance < 0.5;
    call.out("class", abstains ? -1 : chosen);
    call.out("radius",
             abstains
                 ? 0
                 : deviation_ *
                       at::special_ndtri(at::scalar_tensor(chance, at::kDouble)).item<double>());
    call.out("chance", chance);
    const Tensor two_best = std::get<0>(votes.topk(2));
    const double luck = 2 * binomial_tail(two_best[0].item<std::int64_t>(),
                                          two_best.sum().item<std::int64_t>(), 0.5);
    call.out("predicted", luck > risk_ ? -1 : votes.argmax().item<std::int64_t>());
  }

 private:
  double deviation_;
  double risk_;
};

const Register<CountVotesNode> count_votes_type;
const Register<CertifyNode> certify_type;

}  // namespace
}  // namespace flowrun
