#include "core/check/node.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/check/conditions.h"
#include "core/check/options.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

class NodeChecker {
 public:
  NodeChecker(const Literal& table, const NodeSpec& spec, NodeScope& scope, const Place& place)
      : table_(table),
        spec_(spec),
        scope_(scope),
        place_(place),
        report_(place.load.report),
        node_{.name = place.path.back(), .spec = &spec, .where = place.where},
        any_inputs_(spec.any_inputs) {}

  std::optional<GraphNode> check() {
    read_conditions(table_, scope_, place_, node_);
    const int mistakes = report_.tally.mistakes;
    std::vector<std::string> other_keys = node_keys;
    for (const PortSpec& port : spec_.inputs) {
      if (is_plain_key(port)) other_keys.push_back(port.name);
    }
    if (const Literal::Entry* repeat = find_entry(&table_, "repeat");
        repeat != nullptr && index_of(spec_.options, "repeat") < 0 &&
        !holds(other_keys, "repeat")) {
      report_.error(repeat->key_where, "only a subgraph can repeat",
                    "put this node into a subgraph, and repeat that");
      other_keys.emplace_back("repeat");
    }
    if (index_of(spec_.options, "concurrency") < 0 && !holds(other_keys, "concurrency")) {
      other_keys.emplace_back("concurrency");
      const auto most = read_option(
          table_, {.name = "concurrency", .kind = OptionKind::integer, .range = between(1, 4096)},
          place_);
      if (most && most->is<std::int64_t>())
        node_.concurrency = static_cast<int>(most->as<std::int64_t>());
    }
    node_.options = read_options(
        table_, {spec_.type, spec_.options, other_keys, is_switched_off(node_)}, place_);
    if (!find_ports()) return std::nullopt;
    const bool wires_known = read_wires();
    if (report_.tally.mistakes == mistakes && !is_switched_off(node_))
      run_own_check(spec_.check, node_.options, wire_names(), place_);
    if (spec_.outputs_from == Outputs::of_inputs) {
      if (!wires_known) return std::nullopt;
      node_.outputs = wire_names();
    }
    for (const PortSpec& port : spec_.outputs) {
      node_.outputs.push_back(port.name);
      node_.declared_outputs.push_back(port);
    }
    node_.otherwise = read_otherwise(table_, node_.outputs, scope_, place_);
    return std::move(node_);
  }

 private:
  /// An optional input may be written like an option, without `in.`.
  [[nodiscard]] bool is_plain_key(const PortSpec& port) const {
    return port.optional && index_of(spec_.options, port.name) < 0 && !holds(node_keys, port.name);
  }

  [[nodiscard]] std::vector<std::string> wire_names() const {
    std::vector<std::string> names;
    for (const Wire& wire : node_.wires) names.push_back(wire.port);
    return names;
  }

  /// Works out the inputs, and the outputs that options decide; false if those are at fault.
  bool find_ports() {
    if (spec_.outputs_from == Outputs::of_method || spec_.outputs_from == Outputs::of_flow) {
      const bool calls = spec_.outputs_from == Outputs::of_method;
      const auto named = options_of_kind(node_, calls ? OptionKind::method : OptionKind::flow);
      if (named.empty()) {
        if (is_switched_off(node_))
          report_.error(place_.where, fmt::format("the {} does not say what it runs", spec_.type),
                        "name it, even though the node is switched off");
        return false;
      }
      if (calls) {
        const MethodSpec* method = find_method(place_.load.graph, named[0]);
        inputs_ = method->inputs;
        node_.outputs = names_of(method->outputs);
        node_.declared_outputs = method->outputs;
        if (find_model(place_.load.graph, named[0])->spec->open) open_ports();
      } else {
        node_.outputs = names_of(place_.load.flow(named[0])->outputs);
      }
    }
    if (spec_.outputs_from == Outputs::on_demand && spec_.any_inputs) node_.open_outputs = true;
    inputs_.insert(inputs_.end(), spec_.inputs.begin(), spec_.inputs.end());
    return true;
  }

  void open_ports() {
    std::erase_if(inputs_, [](const PortSpec& port) { return !port.optional; });
    any_inputs_ = PortSpec{.name = "value"};
    node_.open_outputs = true;
    for (const std::string& port : keys_of(table_.find("otherwise"))) {
      if (!holds(node_.outputs, port)) node_.outputs.push_back(port);
    }
  }

  /// False if the names of the wires are in doubt.
  bool read_wires() {
    const std::string first = any_inputs_ || inputs_.empty() ? "value" : inputs_[0].name;
    std::optional<Literal> wires = read_inputs(table_, first, place_);
    if (!wires) return false;
    add_plain_keys(*wires);
    std::vector<std::string> meant;
    if (!any_inputs_ && inputs_.empty() && !entries_of(&*wires).empty()) {
      report_.error(wires->where, spec_.type + " takes no inputs", "remove in");
    } else if (!any_inputs_) {
      meant = check_keys(*wires, names_of(inputs_), fmt::format("input of {} named", spec_.type),
                         report_);
    }
    for (const Literal::Entry& entry : entries_of(&*wires)) read_port(entry);
    drop_wires_that_are_none();
    // A wire under a wrong name was most likely meant for the missing port.
    return meant.empty() && check_required(*wires);
  }

  /// As with "${none}", a wire of the user's naming that is always none counts as not written.
  void drop_wires_that_are_none() {
    if (spec_.outputs_from == Outputs::of_inputs) return;
    const auto is_named = [&](const Wire& wire) { return index_of(inputs_, wire.port) < 0; };
    const auto is_none = [](const Wire& wire) {
      return wire.expr.kind == Expr::Kind::constant && wire.expr.value.is<Literal::None>();
    };
    const auto stays = [&](const Wire& wire) { return is_named(wire) && !is_none(wire); };
    if (!any_inputs_ || std::ranges::none_of(node_.wires, stays)) return;
    std::erase_if(node_.wires, [&](const Wire& wire) { return is_named(wire) && is_none(wire); });
  }

  void add_plain_keys(Literal& wires) {
    for (const PortSpec& port : spec_.inputs) {
      const Literal::Entry* entry = is_plain_key(port) ? find_entry(&table_, port.name) : nullptr;
      const auto value =
          entry != nullptr ? place_.read(table_, port.name, Splice::expression) : std::nullopt;
      if (!value || value->is<Literal::None>()) continue;
      if (wires.find(port.name) != nullptr) {
        report_.error(entry->key_where, fmt::format("both {0} and in.{0} are written", port.name),
                      "keep one of them");
      }
      slot(wires, port.name, entry->key_where) = *value;
    }
  }

  void read_port(const Literal::Entry& entry) {
    const int index = index_of(inputs_, entry.key);
    if (index < 0 && !any_inputs_) return;
    const PortSpec& port = index >= 0 ? inputs_[index] : *any_inputs_;
    if (index < 0) check_chosen_name(entry);
    if (!port.group) {
      add_wire(entry.key, entry.value, port);
    } else if (expect_table(entry.value, "in." + entry.key, report_)) {
      for (const Literal::Entry& member : entries_of(&entry.value))
        add_wire(entry.key + "." + member.key, member.value, port);
    }
  }

  void check_chosen_name(const Literal::Entry& entry) {
    const std::vector<GraphState>& state = place_.load.graph.state;
    if (spec_.role == Role::set && index_of(state, entry.key) < 0) {
      report_.unknown(entry.key_where, "[state] value", entry.key, names_of(state));
    } else if (spec_.outputs_from == Outputs::of_inputs &&
               index_of(spec_.outputs, entry.key) >= 0) {
      report_.error(entry.key_where,
                    fmt::format("{} has an output '{}' of its own", spec_.type, entry.key),
                    "give the wire another name");
    }
  }

  void add_wire(const std::string& name, const Literal& written, const PortSpec& port) {
    node_.wires.push_back({name, scope_.bind(written, place_).value_or(Expr{}), port.optional,
                           port.gradient, written.where, port.spread, port.audio});
  }

  bool check_required(const Literal& wires) {
    std::vector<PortSpec> missing;
    for (const PortSpec& port : inputs_) {
      const Literal* wire = wires.find(port.name);
      const bool empty =
          wire == nullptr || (wire->is<Literal::Table>() && entries_of(wire).empty());
      if (!port.optional && empty) missing.push_back(port);
    }
    const bool lacks_any =
        spec_.any_inputs && !spec_.any_inputs->optional && entries_of(&wires).empty();
    if (missing.empty() && !lacks_any) return true;
    // A stray key, which is reported, is most likely the missing wire.
    const auto is_stray = [&](const Literal::Entry& entry) {
      return !holds(node_keys, entry.key) && index_of(spec_.options, entry.key) < 0 &&
             index_of(spec_.inputs, entry.key) < 0 &&
             (index_of(missing, entry.key) >= 0 || closest(entry.key, node_keys) == "in");
    };
    if (std::ranges::any_of(entries_of(&table_), is_stray)) return false;
    if (missing.empty())
      report_.error(place_.where, spec_.type + " needs an input",
                    R"(add in = "..." or in.<name> = "...")");
    for (const PortSpec& port : missing) {
      report_.error(place_.where, fmt::format("{} needs the input '{}'", spec_.type, port.name),
                    fmt::format("add in.{} = {} ({})", port.name,
                                port.group ? "{ name = \"...\" }" : "\"...\"", port.help));
    }
    return false;
  }

  const Literal& table_;
  const NodeSpec& spec_;
  NodeScope& scope_;
  const Place& place_;
  Report& report_;
  GraphNode node_;
  std::vector<PortSpec> inputs_;
  std::optional<PortSpec> any_inputs_;
};

}  // namespace

std::optional<GraphNode> check_node(const Literal& table, const NodeSpec& spec, NodeScope& scope,
                                    const Place& place) {
  return NodeChecker(table, spec, scope, place).check();
}

std::optional<Literal> read_inputs(const Literal& table, const std::string& first_port,
                                   const Place& place) {
  std::optional<Literal> wires = place.read(table, "in", Splice::expression);
  if (!wires || wires->is<Literal::Table>()) return wires;
  Literal by_port = located(Literal::Table{}, wires->where);
  if (!wires->is<Literal::None>()) slot(by_port, first_port, wires->where) = *wires;
  return by_port;
}

}  // namespace flowrun
