#include "core/draw/arrows.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/draw/labels.h"
#include "core/plan/reads.h"
#include "core/read/table.h"

namespace flowrun::draw {
namespace {

class Wiring {
 public:
  Wiring(const FlowView& view, const std::vector<PlacedBox>& boxes) : view_(view), boxes_(boxes) {}

  std::vector<Arrow> arrows() && {
    for (const GraphNode& node : view_.flow.nodes) {
      if (view_.shows(node)) add_inputs(node);
    }
    for (const FlowOutput& output : view_.flow.outputs)
      add_reads(output.expr, view_.outputs_id(), output.name, Arrow::Kind::wire);
    for (const LooseWire& wire : view_.flow.loose_wires) add_loose(wire);
    add_evaluations();
    keep_order();
    return std::move(arrows_);
  }

 private:
  void add(const std::string& from, const std::string& to, Arrow::Kind kind,
           const std::string& label) {
    if (from == to) return;
    const auto [place, is_new] = places_.try_emplace({from, to}, arrows_.size());
    if (is_new) arrows_.push_back({from, to, kind});
    Arrow& arrow = arrows_[place->second];
    if (kind < arrow.kind) arrow = {from, to, kind};
    if (kind == arrow.kind && !label.empty() && !holds(arrow.labels, label))
      arrow.labels.push_back(label);
  }

  /// Empty where the source has only one thing to give.
  [[nodiscard]] std::string output_name(const Expr& read) const {
    const GraphNode& source = view_.flow.nodes[read.index];
    std::string port = source.outputs.size() > 1 ? source.outputs[read.port] : "";
    const SubgraphUse* use = view_.folding.hider(source.name);
    if (use == nullptr) return port;
    const std::string inner = source.name.substr(use->name.size() + 1);
    if (inner.starts_with("out.")) return inner.substr(inner.find('.') + 1);
    return port.empty() ? inner : inner + "." + port;
  }

  void add_reads(const Expr& expr, const std::string& to, const std::string& input,
                 Arrow::Kind kind) {
    for_each_read(expr, [&](const Expr& read) {
      const GraphNode& source = view_.flow.nodes[read.index];
      if (!view_.shows(source)) return;
      std::string label = port_text(output_name(read), input);
      const auto shape = view_.choices.shapes.find(view_.flow.name + "." + source.name + "." +
                                                   source.outputs[read.port]);
      if (shape != view_.choices.shapes.end()) label += (label.empty() ? "" : " ") + shape->second;
      add(view_.box_id(source.name), to, kind, kind == Arrow::Kind::tap ? "" : label);
    });
  }

  void add_inputs(const GraphNode& node) {
    const std::string to = view_.box_id(node.name);
    const bool off = view_.is_off(node);
    for (const std::optional<Expr>& otherwise : node.otherwise) {
      if (otherwise) add_reads(*otherwise, to, off ? "" : "otherwise", Arrow::Kind::otherwise);
    }
    if (off && !node.otherwise.empty()) return;
    const bool names_inputs = node.wires.size() > 1 && view_.folding.hider(node.name) == nullptr;
    const Arrow::Kind kind = view_.only_taps(node) ? Arrow::Kind::tap : Arrow::Kind::wire;
    for (const Wire& wire : node.wires)
      add_reads(wire.expr, to, names_inputs ? wire.port : "", kind);
    if (node.when) add_reads(*node.when, to, "when", Arrow::Kind::condition);
    for (const int need : node.needs) {
      const GraphNode& source = view_.flow.nodes[need];
      if (view_.shows(source)) add(view_.box_id(source.name), to, Arrow::Kind::condition, "needs");
    }
  }

  /// The box of that name, or all that an unfolded subgraph of that name holds.
  [[nodiscard]] std::vector<std::string> boxes_of(const std::string& name) const {
    const std::string shown = view_.folding.shown_as(name);
    const std::string inside = shown + "/";
    std::vector<std::string> ids;
    for (const PlacedBox& placed : boxes_) {
      if (placed.name == shown || placed.name.starts_with(inside)) ids.push_back(placed.box.id);
    }
    return ids;
  }

  void add_loose(const LooseWire& wire) {
    const std::vector<std::string> sources = boxes_of(wire.from);
    const std::vector<std::string> targets = boxes_of(wire.to);
    const auto joins = [&](const Arrow& arrow) {
      return holds(sources, arrow.from) && holds(targets, arrow.to);
    };
    if (!sources.empty() && !targets.empty() && std::ranges::none_of(arrows_, joins))
      add(sources.back(), targets.front(), Arrow::Kind::loose, "");
  }

  /// An evaluation reads no wire, but the weights as the last update above it has left them.
  void add_evaluations() {
    const GraphNode* update = nullptr;
    for (const GraphNode& node : view_.flow.nodes) {
      if (!view_.shows(node)) continue;
      if (node.spec->role == Role::update) update = &node;
      if (node.spec->role == Role::eval && update != nullptr)
        add(view_.box_id(update->name), view_.box_id(node.name), Arrow::Kind::condition, "then");
    }
  }

  /// A node that reads nothing would float to the top, though it runs in its turn. This hangs it
  /// level with the node before it, from the lowest node that feeds that one.
  void keep_order() {
    std::vector<int> depths(boxes_.size());
    std::size_t feeder = 0;
    for (std::size_t i = 1; i < boxes_.size(); ++i) {
      const std::string& id = boxes_[i].box.id;
      if (boxes_[i - 1].lane == Lane::data) feeder = i - 1;
      for (std::size_t above = 0; above < i; ++above) {
        if (depths[above] < depths[i] || !places_.contains({boxes_[above].box.id, id})) continue;
        depths[i] = depths[above] + 1;
        feeder = above;
      }
      if (depths[i] > 0) continue;
      depths[i] = depths[feeder] + 1;
      add(boxes_[feeder].box.id, id, Arrow::Kind::order, "");
    }
  }

  const FlowView& view_;
  const std::vector<PlacedBox>& boxes_;
  std::vector<Arrow> arrows_;
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
};

}  // namespace

std::vector<Arrow> wire_arrows(const FlowView& view, const std::vector<PlacedBox>& boxes) {
  return Wiring(view, boxes).arrows();
}

}  // namespace flowrun::draw
