#include "core/draw/boxes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/draw/labels.h"
#include "core/draw/palette.h"
#include "core/plan/reads.h"

namespace flowrun::draw {
namespace {

std::string_view role_fill(const GraphNode& node) {
  if (node.spec->outputs_from == Outputs::of_method) return palette::model_call.fill;
  if (differentiates(node) || node.spec->role == Role::update) return palette::gradients.fill;
  return palette::plain;
}

void show_conditions(Box& box, const GraphNode& node, const FlowView& view) {
  add_conditions(box.lines, node, view.flow, view.graph);
  box.conditional = node.when || node.every;
}

Box node_box(const GraphNode& node, const FlowView& view) {
  Box box{.id = view.box_id(node.name), .lines = titled(node.name, type_text(node))};
  if (view.is_off(node)) {
    box.fill = palette::switched_off.fill;
    add_text(box.lines, Line::Kind::condition, "switched off");
    return box;
  }
  box.fill = role_fill(node);
  if (view.only_taps(node)) {
    std::vector<std::string> ports;
    for (const Wire& wire : node.wires) ports.push_back(wire.port);
    add_text(box.lines, Line::Kind::expression, fmt::format("{}", fmt::join(ports, ", ")));
  } else {
    add_expressions(box.lines, node, view.flow);
  }
  show_conditions(box, node, view);
  return box;
}

/// A folded subgraph takes the conditions of its gate, and the lane and colour of its main work.
void absorb(PlacedBox& folded, const GraphNode& node, const FlowView& view) {
  if (view.is_off(node)) return;
  if (node.name == folded.name + "/if.runs") show_conditions(folded.box, node, view);
  if (folded.box.fill == palette::switched_off.fill) {
    folded.box.fill = palette::plain;
    folded.lane = node.lane;
  }
  if (node.lane == Lane::step) folded.lane = Lane::step;
  if (role_fill(node) != palette::plain) folded.box.fill = role_fill(node);
}

std::string use_text(const SubgraphUse& use, const GraphFlow& flow) {
  const int loop = index_of(flow.loops, use.name);
  return loop < 0 ? use.type : fmt::format("{} × {}", use.type, flow.loops[loop].rounds);
}

void add_node(std::vector<PlacedBox>& boxes, const GraphNode& node, const FlowView& view) {
  const SubgraphUse* use = view.folding.hider(node.name);
  if (use == nullptr) {
    boxes.push_back({node.name, node.lane, node_box(node, view)});
    return;
  }
  if (boxes.empty() || boxes.back().name != use->name) {
    boxes.push_back({use->name,
                     node.lane,
                     {.id = view.box_id(node.name),
                      .shape = Box::Shape::folded,
                      .lines = titled(use->name, use_text(*use, view.flow)),
                      .fill = palette::switched_off.fill}});
  }
  absorb(boxes.back(), node, view);
}

PlacedBox faulty_box(const FaultyNode& node, const FlowView& view) {
  return {node.name,
          node.place <= view.flow.batch ? Lane::data : Lane::step,
          {.id = view.box_id(node.name),
           .lines = titled(node.name, node.type),
           .fill = palette::mistake.fill,
           .faulty = true}};
}

/// The nodes of a subgraph follow each other, so its group is the last one, or new.
Group& group_for(const SubgraphUse& use, const GraphFlow& flow, Group& outer,
                 const std::string& lane_id) {
  const std::string id = lane_id + " " + use.name;
  if (outer.groups.empty() || outer.groups.back().id != id) {
    outer.groups.push_back({.id = id,
                            .kind = Group::Kind::subgraph,
                            .lines = titled(use.name + ": " + use_text(use, flow), "")});
  }
  return outer.groups.back();
}

/// Whether each box of a short lane feeds the next, and no other box of it.
bool is_chain(const Group& lane, const std::vector<Arrow>& arrows) {
  constexpr std::size_t longest = 10;
  if (!lane.groups.empty() || lane.boxes.size() > longest) return false;
  std::map<std::string, int> places;
  int place = 0;
  for (const Box& box : lane.boxes) places[box.id] = place++;
  return std::ranges::all_of(arrows, [&](const Arrow& arrow) {
    return !places.contains(arrow.from) || !places.contains(arrow.to) ||
           places.at(arrow.to) == places.at(arrow.from) + 1;
  });
}

}  // namespace

std::vector<PlacedBox> node_boxes(const FlowView& view) {
  const GraphFlow& flow = view.flow;
  std::vector<PlacedBox> boxes;
  auto faulty = flow.faulty_nodes.begin();
  for (int i = 0; i <= std::ssize(flow.nodes); ++i) {
    for (; faulty != flow.faulty_nodes.end() && faulty->place <= i; ++faulty)
      boxes.push_back(faulty_box(*faulty, view));
    if (i < std::ssize(flow.nodes) && view.shows(flow.nodes[i]))
      add_node(boxes, flow.nodes[i], view);
  }
  return boxes;
}

std::vector<Group> lane_groups(const FlowView& view, const std::vector<PlacedBox>& boxes,
                               const std::vector<Arrow>& arrows) {
  struct Look {
    Lane lane;
    std::string name;
    std::string_view fill;
  };
  const std::array<Look, 3> looks = {
      {{Lane::data, "data lane", palette::data_lane},
       {Lane::step, "step lane", palette::step_lane},
       {Lane::background, "background lane", palette::background_lane}}};
  std::vector<Group> lanes;
  for (const Look& look : looks) {
    Group lane{.id = view.flow.name + " " + look.name,
               .kind = Group::Kind::lane,
               .lines = {{Line::Kind::detail, look.name}},
               .fill = look.fill};
    for (const PlacedBox& placed : boxes) {
      if (placed.lane != look.lane) continue;
      Group* group = &lane;
      for (const SubgraphUse* use : view.folding.around(placed.name))
        group = &group_for(*use, view.flow, *group, lane.id);
      group->boxes.push_back(placed.box);
    }
    lane.in_row = look.lane == Lane::data && is_chain(lane, arrows);
    if (!lane.boxes.empty() || !lane.groups.empty()) lanes.push_back(std::move(lane));
  }
  return lanes;
}

}  // namespace flowrun::draw
