#include "runtime/exec/inspection_target.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

using TargetKind = InspectionTarget::Kind;

/// What stands before the first dot, and what after it.
std::pair<std::string, std::string> head_and_rest(const std::string& name) {
  const std::size_t dot = name.find('.');
  return {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)};
}

bool any_starts_with(const std::vector<std::string>& names, const std::string& prefix) {
  return std::ranges::any_of(names,
                             [&](const std::string& one) { return one.starts_with(prefix); });
}

[[noreturn]] void refuse_target(const std::string& name, const std::string& why) {
  throw InputError(printable(fmt::format("--inspect {}: {}", name, why)));
}

std::optional<InspectionTarget> target_in_flow(const std::string& name, const std::string& path,
                                               const GraphFlow& flow) {
  for (const GraphNode& node : flow.nodes) {
    const std::string port = path.substr(std::min(path.size(), node.name.size() + 1));
    if (path != node.name && (path != node.name + "." + port || !holds(node.outputs, port)))
      continue;
    if (node.pruned)
      refuse_target(name, "the node never runs, since it is switched off or nothing reads it");
    return InspectionTarget{name, TargetKind::node, flow.name, node.name, false, port};
  }
  if (!any_starts_with(names_of(flow.nodes), path + "/")) return std::nullopt;
  return InspectionTarget{name, TargetKind::node, flow.name, path + "/", true};
}

std::optional<InspectionTarget> target_in_model(const std::string& name, const std::string& whole,
                                                const Session& session) {
  auto [owner, path] = head_and_rest(whole);
  if (index_of(session.graph().models, owner) < 0) return std::nullopt;
  const Model& model = session.model(owner);
  const std::vector<std::string> layers = model.layer_names();
  if (!path.empty() && holds(layers, path))
    return InspectionTarget{name, TargetKind::layer, owner, path};
  if (model.state().contains(path)) return InspectionTarget{name, TargetKind::tensor, owner, path};
  if (path.ends_with('*')) {
    path.pop_back();
  } else if (!path.empty()) {
    path += '.';
  }
  if (any_starts_with(layers, path))
    return InspectionTarget{name, TargetKind::layer, owner, path, true};
  if (any_starts_with(names_of(model.tensors()), path))
    return InspectionTarget{name, TargetKind::tensor, owner, path, true};
  return std::nullopt;
}

std::vector<std::string> inspectable_names(const GraphFlow& own, const Session& session) {
  std::vector<std::string> names;
  for (const auto& [flow, built] : session.flows()) {
    for (const GraphNode& node : session.graph().find_flow(flow)->nodes) {
      const std::string name = flow == own.name ? node.name : flow + "." + node.name;
      names.push_back(name);
      for (const std::string& port : node.outputs)
        names.push_back(fmt::format("{}.{}", name, port));
    }
  }
  for (const GraphModel& model : session.graph().models) {
    names.push_back(model.name);
    for (const std::string& layer : session.model(model.name).layer_names())
      names.push_back(model.name + "." + layer);
  }
  return names;
}

}  // namespace

InspectionTarget InspectionTarget::find(const std::string& name, const GraphFlow& flow,
                                        Session& session) {
  const auto [head, rest] = head_and_rest(name);
  std::optional<InspectionTarget> found = target_in_flow(name, name, flow);
  if (!found && session.flows().contains(head))
    found = target_in_flow(name, rest, *session.graph().find_flow(head));
  if (!found) found = target_in_model(name, name, session);
  if (!found && head == "model") found = target_in_model(name, rest, session);
  if (found) return *found;
  refuse_target(name, fmt::format("this run has no such node, output or layer; the nearest are {}. "
                                  "--describe MODEL lists a model's layers",
                                  listed(nearest(name, inspectable_names(flow, session), 3))));
}

bool InspectionTarget::covers(Kind of, const std::string& in, const std::string& place) const {
  return of == kind && in == owner && (is_prefix ? place.starts_with(path) : place == path);
}

}  // namespace flowrun
