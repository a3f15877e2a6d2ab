#include "runtime/exec/built_node.h"

#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/check/options.h"
#include "core/plan/reads.h"
#include "core/plan/rehearsal.h"
#include "core/text.h"
#include "runtime/batch_share.h"
#include "runtime/errors.h"
#include "runtime/exec/evaluate.h"
#include "runtime/exec/inspector.h"
#include "runtime/exec/out_of_memory.h"
#include "runtime/exec/session.h"
#include "runtime/ranks/activity.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// A loss on the outputs of a model that recomputes saves memory in the same way.
bool reads_recomputed_model(const GraphNode& node, const GraphFlow& flow, const Graph& graph) {
  if (node.spec->outputs_from == Outputs::of_method) return false;
  bool found = false;
  for (const Wire& wire : node.wires) {
    for_each_read(wire.expr, [&](const Expr& read) {
      const GraphNode& source = flow.nodes[read.index];
      if (source.pruned) return;
      for (const std::string& method : options_of_kind(source, OptionKind::method))
        found = found || find_model(graph, method)->recompute;
    });
  }
  return found;
}

}  // namespace

BuiltNode::BuiltNode(const GraphFlow& flow, int index, Session& session)
    : flow_(&flow),
      index_(index),
      declared_(&flow.nodes[index]),
      random_(Random(session.graph().seed).at("flow").at(flow.name).at(declared_->name)),
      account_(&session.profile().account(flow.name, declared_->name,
                                          index <= flow.batch ? Lane::data : Lane::step)),
      records_tape_(declared_->keeps_tape ||
                    std::ranges::count(declared_->wires, Gradient::root, &Wire::gradient) > 0) {
  if (declared_->pruned) return;
  recomputes_ = reads_recomputed_model(*declared_, flow, session.graph());
  try {
    const auto& make = Registry::instance().nodes.at(declared_->spec->type);
    behaviour_ = make(session.setup_for(flow, *declared_, random_.at("setup")));
  } catch (const NodeError&) {
    throw;
  } catch (const std::exception& error) {
    throw NodeError(describe_node(flow, *declared_) + ": " + plain_message(error),
                    /*bad_input=*/true);
  }
}

void BuiltNode::rethrow_named(const Frame& frame, const std::vector<NamedValue>& inputs) const {
  std::string cause = "an unknown exception";
  // A flow that only applies its models may have its first step for a rehearsal.
  const Pass& pass = frame.pass();
  bool bad_input =
      frame.session().rehearsing() || (!pass.training && !pass.evaluation && frame.step() == 0);
  try {
    throw;
  } catch (const NodeError&) {
    throw;
  } catch (const std::exception& error) {
    cause = plain_message(error);
    if (is_out_of_memory(cause)) {
      // Training must not depend on how much memory happens to be free.
      if (frame.item && !pass.training && !pass.evaluation) throw BadItem(oversized_item_reason);
      if (!frame.item) cause = out_of_memory_message(cause, frame.session().graph(), *flow_);
    }
    bad_input = dynamic_cast<const IoError*>(&error) == nullptr &&
                dynamic_cast<const std::system_error*>(&error) == nullptr &&
                (bad_input || exit_status_of(error) == 2);
  } catch (...) {
    bad_input = false;
  }
  std::string message =
      fmt::format("{} failed {}: {}", describe_node(*flow_, *declared_),
                  frame.session().rehearsing() ? "in the rehearsal"
                                               : fmt::format("in step {}", frame.step() + 1),
                  cause);
  if (frame.item) message += "\n  item: " + printable(frame.item->source);
  for (const auto& [name, value] : inputs) {
    message += fmt::format("\n  in.{}: {}", name, printable(value.describe()));
  }
  throw NodeError(message, bad_input);
}

template <class Work>
auto BuiltNode::naming_failures(Frame& frame, Work work,
                                const std::vector<NamedValue>& inputs) const {
  frame.node = index_;
  const at::AutoGradMode tape(records_tape_ && !frame.pass().evaluation);
  try {
    return work();
  } catch (const BadItem&) {
    if (frame.item) throw;
    rethrow_named(frame, inputs);
  } catch (const IoError&) {
    if (frame.item) throw;
    rethrow_named(frame, inputs);
  } catch (...) {
    rethrow_named(frame, inputs);
  }
}

void BuiltNode::take_turn(Frame& frame) const {
  std::optional<ActivityTracker::ItemActivity> item_turn;
  if (Ranks& ranks = frame.session().ranks(); ranks.grouped() && frame.item) {
    item_turn.emplace(ranks.activity(), fmt::format("{} on {}", describe_node(*flow_, *declared_),
                                                    printable(frame.item->source)));
  } else {
    report_activity(frame.session(), frame.step());
  }
  bool is_due = true;
  const bool goes = naming_failures(frame, [&] {
    if (!allowed(frame)) return false;
    is_due = due(frame);
    const Role role = declared_->spec->role;
    return is_due || role == Role::log || role == Role::checkpoint;
  });
  if (goes) {
    const Working working(frame.session().profile(), *account_, frame.step());
    std::vector<NamedValue> inputs = read_wires(frame);
    if (are_enough(inputs)) call(frame, std::move(inputs), is_due);
  }
  if (!frame.ran(index_)) yield_otherwise(frame);
}

bool BuiltNode::may_run(Frame& frame) const {
  return naming_failures(frame, [&] { return allowed(frame); });
}

void BuiltNode::note_shapes(const std::vector<Value>& outputs) const {
  std::call_once(account_->has_shapes, [&] {
    for (std::size_t port = 0; port < outputs.size(); ++port) {
      if (outputs[port].is_tensor())
        account_->shapes[declared_->outputs[port]] = outputs[port].tensor().sizes().vec();
    }
  });
}

bool BuiltNode::are_enough(const std::vector<NamedValue>& inputs) const {
  return std::ranges::equal(declared_->wires, inputs,
                            [](const Wire& wire, const NamedValue& input) {
                              return wire.optional || !input.value.absent();
                            });
}

void BuiltNode::report_activity(Session& session, std::int64_t step) const {
  if (!session.ranks().grouped()) return;
  session.ranks().activity().enter(
      fmt::format("{}, step {}", describe_node(*flow_, *declared_), step + 1),
      /*waits_for_data=*/index_ == flow_->batch);
}

bool BuiltNode::allowed(const Frame& frame) const {
  if (declared_->pruned) return false;
  if (declared_->spec->has(Effect::observes) && frame.session().mode() == Session::Mode::benchmark)
    return false;
  const bool forced = frame.session().rehearsing();
  // An update is skipped by chance when fp16 overflows, and the rehearsal goes on past that.
  const auto is_met = [&](int need) {
    const GraphNode& needed = flow_->nodes[need];
    return frame.ran(need) || (forced && !needed.pruned && needed.spec->role == Role::update);
  };
  if (!std::ranges::all_of(declared_->needs, is_met)) return false;
  if (!declared_->when) return true;
  const auto holds = [&](const Expr& condition) {
    const bool truth = evaluate(condition, frame, random_.at("when")).truth();
    if (!frame.share.split() || !reads_a_wire(condition)) return truth;
    return broadcast_number(truth ? 1 : 0, frame.share.ranks()) != 0;
  };
  return holds(*declared_->when) || (forced && std::ranges::all_of(declared_->guards, holds));
}

bool BuiltNode::due(const Frame& frame) const {
  if (!declared_->every) return true;
  const Every& every = *declared_->every;
  const double asked = evaluate(every.interval, frame, random_).number();
  if (!(asked > 0 && asked < 0x1p62)) {
    throw InputError(
        fmt::format("`every` must be above 0, but '{}' is {}; `when = false` turns a "
                    "node off",
                    every.interval.str(), asked));
  }
  if (frame.session().rehearsing()) return true;
  if (declared_->spec->role == Role::eval && flow_ends(frame.pass(), frame.step() + 1)) return true;
  const auto interval = static_cast<std::int64_t>(std::ceil(asked));
  if (every.optimizer < 0) return (frame.step() + 1) % interval == 0;
  return frame.session().optimizer(every.optimizer).updates() / interval >
         frame.updates_before.at(every.optimizer) / interval;
}

std::vector<NamedValue> BuiltNode::read_wires(Frame& frame) const {
  return naming_failures(frame, [&] {
    std::vector<NamedValue> inputs;
    const Random wires = random_.at("in");
    for (const Wire& wire : declared_->wires) {
      inputs.push_back({wire.port, evaluate(wire.expr, frame, wires.at(wire.port))});
    }
    return inputs;
  });
}

Call BuiltNode::make_call(Frame& frame, std::vector<NamedValue> inputs, bool due,
                          const BatchShare& share) const {
  return {Ports(std::move(inputs), declared_->outputs), frame, random_for(frame, random_), due,
          share};
}

bool BuiltNode::prepare_inputs(const Frame& frame, std::vector<NamedValue>& inputs) const {
  bool wants_tape = true;
  for (std::size_t index = inputs.size(); index-- > 0;) {
    const Wire& wire = declared_->wires[index];
    Value& value = inputs[index].value;
    if (wire.gradient == Gradient::enables) {
      wants_tape = value.absent() || frame.session().rehearsing() || value.truth();
      inputs.erase(inputs.begin() + static_cast<std::ptrdiff_t>(index));
    } else if (frame.share.split() &&
               (wire.spread == Spread::replicated ||
                (wire.spread == Spread::undeclared && declared_->spec->has(Effect::writes)))) {
      value = gather_batch(value, frame.share);
    }
    // Counts and positions may be on the host, where nodes can read them without a wait.
    if (declared_->spec->outputs_from == Outputs::of_method && wire.gradient != Gradient::enables) {
      value = value.map(
          [&](const Tensor& tensor) { return to_device(tensor, frame.session().device()); });
    }
  }
  if (std::ranges::none_of(inputs, &Value::holds_items, &NamedValue::value)) return wants_tape;
  for (auto& [port, value] : inputs) {
    if (std::ranges::find(declared_->wires, port, &Wire::port)->gradient == Gradient::passes)
      value = beside_items(value, frame.share);
  }
  return wants_tape;
}

void BuiltNode::call(Frame& frame, std::vector<NamedValue> inputs, bool due) const {
  if (declared_->spec->role == Role::require && frame.session().rehearsing() &&
      !is_rehearsed_faithfully(*flow_, *declared_, frame.pass().evaluation)) {
    frame.set(index_, {}, /*ran=*/true);
    return;
  }
  if (Inspector* inspector = frame.session().inspector()) inspector->before_call(frame, *declared_);
  const bool wants_tape = naming_failures(frame, [&] { return prepare_inputs(frame, inputs); });
  const bool takes_items = std::ranges::any_of(inputs, &Value::holds_items, &NamedValue::value);
  Call call = make_call(frame, std::move(inputs), due,
                        takes_items ? frame.share : frame.share.replicated());
  if (takes_items) call.random() = call.random().for_items(call.share());
  const auto run = [&] {
    const at::AutoGradMode tape(at::GradMode::is_enabled() && wants_tape);
    std::optional<Recomputing> recomputing;
    if (recomputes_) recomputing.emplace();
    behaviour_->run(call);
    for (std::size_t port = 0; takes_items && port < call.outputs().size(); ++port) {
      Value& output = call.outputs()[port];
      output = apply_spread(output, declared_->output_spec(port).spread, call.share(), &frame.sums);
    }
  };
  naming_failures(frame, run, call.inputs());
  if (call.skipped()) return;
  note_shapes(call.outputs());
  frame.set(index_, std::move(call.outputs()), /*ran=*/true);
}

void BuiltNode::yield_otherwise(Frame& frame) const {
  if (declared_->otherwise.empty()) return;
  naming_failures(frame, [&] {
    std::vector<Value> values;
    for (const std::optional<Expr>& expr : declared_->otherwise) {
      const Random stream = random_.at("otherwise").at(std::ssize(values));
      values.push_back(expr ? evaluate(*expr, frame, stream) : Value());
    }
    frame.set(index_, std::move(values), /*ran=*/false);
  });
}

void BuiltNode::start(Frame& frame) const {
  if (declared_->pruned) return;
  const Working working(frame.session().profile(), *account_, frame.step() - 1);
  Call call = make_call(frame, {}, /*due=*/true, BatchShare::whole());
  naming_failures(frame, [&] { behaviour_->start(call); });
}

void BuiltNode::finish(Frame& frame) const {
  if (declared_->pruned) return;
  Call call = make_call(frame, {}, /*due=*/true, BatchShare::whole());
  naming_failures(frame, [&] { behaviour_->finish(call); });
  if (declared_->spec->role == Role::reduce)
    frame.set(index_, std::move(call.outputs()), /*ran=*/true);
}

bool flow_ends(const Pass& pass, std::int64_t done) {
  if (pass.steps && done >= *pass.steps) return true;
  const Random stream = Random(pass.session->graph().seed).at("until").at(pass.flow->name);
  return pass.flow->until && evaluate(*pass.flow->until, Frame(pass, done), stream).truth();
}

}  // namespace flowrun
