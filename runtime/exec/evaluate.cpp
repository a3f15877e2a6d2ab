#include "runtime/exec/evaluate.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <map>

#include "core/expr/functions.h"
#include "runtime/exec/session.h"
#include "runtime/expr/across_ranks.h"
#include "runtime/expr/tensor_functions.h"
#include "runtime/precision.h"

namespace flowrun {
namespace {

class Evaluator {
 public:
  Evaluator(const Frame& frame, const Random& stream)
      : frame_(frame),
        context_{.stream = stream,
                 .random = random_for(frame, stream),
                 .device = frame.item ? at::Device(at::kCPU) : frame.session().device()} {}

  Value operator()(const Expr& expr) {
    if (expr.shared == 0) return value_of(expr);
    if (!shared_.contains(expr.shared)) shared_.emplace(expr.shared, value_of(expr));
    return shared_.at(expr.shared);
  }

 private:
  Value value_of(const Expr& expr) {
    switch (expr.kind) {
      case Expr::Kind::constant:
        return Value(expr.value);
      case Expr::Kind::wire:
        return frame_.value(expr.index, expr.port);
      case Expr::Kind::clock:
        return clock(expr.clock);
      case Expr::Kind::updates:
        return frame_.session().optimizer(expr.index).updates();
      case Expr::Kind::state:
        return frame_.session().state().get(expr.index);
      case Expr::Kind::list:
        return arguments(expr);
      case Expr::Kind::call:
        return call(expr);
      case Expr::Kind::name:
        break;
    }
    throw std::logic_error("the name '" + expr.name + "' was never bound");
  }

  [[nodiscard]] Value clock(Clock which) const {
    const Pass& pass = frame_.pass();
    if (which == Clock::step) return frame_.step();
    if (which == Clock::epoch) return pass.epoch_of(frame_.step());
    if (which == Clock::epoch_steps) return pass.epoch_steps;
    if (!pass.steps) throw InputError("it reads `steps`, but the flow declares none");
    return *pass.steps;
  }

  /// A list of them, or absent if one is.
  Value arguments(const Expr& expr, Value::List known = {}) {
    while (known.size() < expr.args.size()) known.push_back((*this)(expr.args[known.size()]));
    if (std::ranges::any_of(known, &Value::absent)) return {};
    return known;
  }

  Value call(const Expr& expr) {
    Value::List known;
    if (expr.name == "and" || expr.name == "or" || expr.name == "where") {
      Value first = (*this)(expr.args[0]);
      if (expr.name == "where" && !first.is_tensor() && !first.absent()) {
        return (*this)(expr.args[first.truth() ? 1 : 2]);
      }
      if (expr.name != "where" &&
          (!first.is_tensor() || (first.tensor().numel() == 1 && !first.holds_items()))) {
        return first.truth() == (expr.name == "or") ? first : (*this)(expr.args[1]);
      }
      known.push_back(std::move(first));
    }
    const Value args = arguments(expr, std::move(known));
    if (args.absent()) return {};
    if (!frame_.share.split() || !is_sharded(args)) return apply(expr.name, args.list());
    return call_across_ranks(
        find_function(expr.name)->rule.sharding, args.list(),
        [&](const Value::List& own) { return apply(expr.name, own); }, context_, frame_.share);
  }

  Value apply(const std::string& name, const Value::List& args) {
    const FunctionSpec& function = *find_function(name);
    if (function.on_host != nullptr && std::ranges::all_of(args, &Value::on_host)) {
      return Value(function.on_host(Value(args).literal().as<Literal::List>()));
    }
    // A model's lists keep their 16 bits, and arithmetic must not.
    return widened(call_tensor_function(name, args, context_));
  }

  const Frame& frame_;
  FunctionContext context_;
  std::map<int, Value> shared_;
};

}  // namespace

Value evaluate(const Expr& expr, const Frame& frame, const Random& stream) {
  if (expr.kind == Expr::Kind::wire) return frame.value(expr.index, expr.port);
  return Evaluator(frame, stream)(expr);
}

Random random_for(const Frame& frame, const Random& stream) {
  if (frame.item) return stream.at(frame.item->index).at(frame.item->attempt);
  Random random = stream.at(frame.step());
  for (const std::int64_t round : frame.rounds) random = random.at(round);
  return random;
}

}  // namespace flowrun
