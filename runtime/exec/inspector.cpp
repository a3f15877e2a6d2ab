#include "runtime/exec/inspector.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/report.h"
#include "core/text.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/session.h"
#include "runtime/values/statistics.h"

namespace flowrun {

Inspector::Inspector(Session& session, const GraphFlow& flow) : session_(&session), flow_(&flow) {
  for (const std::string& name : session.settings().inspect)
    targets_.push_back(InspectionTarget::find(name, flow, session));
}

Inspector::~Inspector() { session_->set_inspector(nullptr); }

void Inspector::begin() {
  using enum InspectionTarget::Kind;
  session_->set_inspector(this);
  for (const GraphModel& declared : session_->graph().models) {
    Model& model = session_->model(declared.name);
    for (const ModelTensor& entry : model.tensors()) {
      if (is_wanted(tensor, declared.name, entry.name))
        note(declared.name + "." + entry.name, entry.tensor, 0);
    }
    if (std::ranges::count(targets_, declared.name, &InspectionTarget::owner) == 0) continue;
    model.watch_layers(
        [this, &owner = declared.name](const std::string& place, const Value& output) {
          // A backward pass that recomputes runs the layers again, and is no call.
          if (caller_.empty() || !is_wanted(layer, owner, place)) return;
          note(fmt::format("{}{}{}@{}", owner, place.empty() ? "" : ".", place, caller_), output,
               caller_step_);
        });
  }
}

std::string Inspector::name_of(const Frame& frame, const GraphNode& node) const {
  const std::string& flow = frame.pass().flow->name;
  return flow == flow_->name ? node.name : flow + "." + node.name;
}

void Inspector::before_call(const Frame& frame, const GraphNode& node) {
  caller_ = node.spec->outputs_from == Outputs::of_method ? name_of(frame, node) : "";
  caller_step_ = frame.step();
}

void Inspector::after_yield(const Frame& frame, int index) {
  const GraphFlow& flow = *frame.pass().flow;
  const GraphNode& node = flow.nodes[index];
  if (index < flow.batch && !frame.item) return;
  std::string remark = frame.ran(index) ? "" : ", its `otherwise`";
  if (frame.item)
    remark += ", for " + session_->flow(flow.name).source()->name_of(frame.item->source);
  for (std::size_t port = 0; port < frame.values(index).size(); ++port) {
    const Value& value = frame.values(index)[port];
    if (value.absent() ||
        !is_wanted(InspectionTarget::Kind::node, flow.name, node.name, node.outputs[port]))
      continue;
    note(name_of(frame, node) + "." + node.outputs[port], value, frame.step(), remark,
         /*may_change=*/!frame.item);
  }
}

bool Inspector::is_wanted(InspectionTarget::Kind kind, const std::string& owner,
                          const std::string& place, const std::string& port) {
  bool wanted = false;
  for (const InspectionTarget& target : targets_) {
    if (!target.covers(kind, owner, place) || (!target.port.empty() && target.port != port))
      continue;
    seen_.insert(target.name);
    wanted = true;
  }
  return wanted;
}

void Inspector::note(const std::string& name, const Value& value, std::int64_t step,
                     const std::string& remark, bool may_change) {
  const auto earlier = std::ranges::find(sightings_, name, &Sighting::name);
  if (earlier != sightings_.end() && (!may_change || earlier->step != step)) return;
  Sighting sighting{name, step};
  describe(name, value, remark, sighting);
  (earlier != sightings_.end() ? *earlier : sightings_.emplace_back()) = std::move(sighting);
}

void Inspector::describe(const std::string& name, const Value& value, const std::string& remark,
                         Sighting& sighting) const {
  if (value.absent()) return;
  if (value.is_list() && !value.on_host()) {
    for (std::size_t index = 0; index < value.list().size(); ++index)
      describe(fmt::format("{}.{}", name, index), value.list()[index], remark, sighting);
    return;
  }
  const bool has_many = value.is_tensor() && value.tensor().numel() != 1;
  std::string what = value.is_tensor() ? type_and_shape(value) : value.literal().brief();
  if (value.is_tensor() && !has_many) what += " = " + statistics(value);
  if (value.is_scalar() && value.literal().is<double>()) what = statistics(value);
  sighting.text += printable(fmt::format("{}: {}{}", name, what, remark)) + '\n';
  if (has_many) sighting.text += "  " + statistics(value) + '\n';
  if (session_->settings().inspect_into.empty() || !(value.is_tensor() || value.is_scalar()))
    return;
  const Tensor copy = value.tensor().detach().cpu().clone();
  sighting.tensors[name] = copy.is_complex() ? at::view_as_real(copy) : copy;
}

std::string Inspector::text() const {
  std::string text;
  for (const Sighting& sighting : sightings_) text += sighting.text;
  return text.substr(0, text.size() - 1);
}

TensorMap Inspector::tensors() const {
  TensorMap all;
  for (const Sighting& sighting : sightings_)
    all.insert(sighting.tensors.begin(), sighting.tensors.end());
  return all;
}

std::vector<std::string> Inspector::unseen() const {
  std::vector<std::string> names = names_of(targets_);
  std::erase_if(names, [&](const std::string& name) { return seen_.contains(name); });
  return names;
}

}  // namespace flowrun
