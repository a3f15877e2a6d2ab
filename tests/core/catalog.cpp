#include "tests/core/catalog.h"

namespace flowrun::test {
namespace {

using Kind = OptionKind;

const PortSpec any_value{.name = "value"};
const PortSpec any_seen{.name = "value", .optional = true, .gradient = Gradient::stops};

std::vector<NodeSpec> data_nodes() {
  return {
      {.type = "files",
       .outputs = per_item({{"path"}}),
       .outputs_from = Outputs::on_demand,
       .options = {{"path", Kind::paths, "Where the files are."},
                   {"shuffle", Kind::flag, "", false}},
       .role = Role::source},
      {.type = "load",
       .inputs = {{"path"}},
       .outputs = per_item({audio_port({"audio"})}),
       .options = {{.name = "seconds",
                    .kind = Kind::number,
                    .help = "Length of a crop.",
                    .default_value = 1.0,
                    .range = above(0),
                    .sets = AudioFact::seconds},
                   {"short", Kind::text, "", "pad", {}, {"pad", "wrap"}},
                   {.name = "cache", .kind = Kind::path, .optional = true, .harmless = true}},
       .placement = Placement::data},
      {.type = "convert",
       .inputs = {audio_port({"audio"})},
       .outputs = per_item({audio_port({"audio"})}),
       .options = {{.name = "rate", .kind = Kind::integer, .sets = AudioFact::rate}}},
      {.type = "batch",
       .any_inputs = any_value,
       .outputs = replicated({{"size"}}),
       .outputs_from = Outputs::of_inputs,
       .options = {{"size", Kind::integer, "Items in a batch.", {}, at_least(1)}},
       .role = Role::batch},
  };
}

void check_balancer(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
  if (options.literal("weights").as<Literal::Table>().size() + 1 == wires.size()) return;
  report_error("weights", "each term needs one weight", "match weights to in.terms");
}

std::vector<NodeSpec> gradient_nodes() {
  return {
      {.type = "forward",
       .inputs = {{.name = "grad", .optional = true, .gradient = Gradient::enables}},
       .outputs_from = Outputs::of_method,
       .options = {{"model", Kind::method}},
       .placement = Placement::step},
      {.type = "watch",
       .inputs = {{"value"}},
       .outputs = all_spread_as(Spread::inherited, {{"value"}}),
       .role = Role::watch},
      {.type = "gradient",
       .inputs = {{.name = "of", .gradient = Gradient::root},
                  {.name = "wrt", .gradient = Gradient::target}},
       .outputs = all_spread_as(Spread::inherited, {{"value"}})},
      {.type = "balancer",
       .inputs = {{.name = "at", .gradient = Gradient::target},
                  {.name = "terms", .group = true, .gradient = Gradient::root}},
       .outputs = replicated({{"loss"}}),
       .options = {{"weights", Kind::number_table, "", {}, at_least(0)}},
       .role = Role::balancer,
       .effects = {Effect::keeps_state},
       .check = check_balancer},
      {.type = "backward",
       .inputs = {{.name = "loss", .gradient = Gradient::root}},
       .outputs = replicated({{"loss"}}),
       .options = {{"optimizer", Kind::optimizer}},
       .placement = Placement::step,
       .effects = {Effect::mutates}},
      {.type = "update",
       .inputs = {{.name = "gradients", .gradient = Gradient::stops}},
       .outputs = replicated({{"norm"}}),
       .placement = Placement::step,
       .role = Role::update,
       .effects = {Effect::mutates}},
      {.type = "ema",
       .options = {{"from", Kind::model}, {"to", Kind::written_model}},
       .effects = {Effect::mutates}},
  };
}

std::vector<NodeSpec> other_nodes() {
  return {
      {.type = "expr", .any_inputs = any_value, .outputs_from = Outputs::of_inputs},
      {.type = "compare",
       .inputs = {audio_port({"real"}), audio_port({"fake"})},
       .outputs = batch_means({{"loss"}})},
      {.type = "set", .any_inputs = any_value, .role = Role::set, .effects = {Effect::mutates}},
      {.type = "mean",
       .inputs = {{.name = "weight", .optional = true}},
       .any_inputs = any_seen,
       .outputs_from = Outputs::of_inputs,
       .role = Role::reduce},
      {.type = "log", .any_inputs = any_seen, .effects = {Effect::writes, Effect::observes}},
      {.type = "eval",
       .outputs_from = Outputs::of_flow,
       .options = {{"flow", Kind::flow}, {"models", Kind::model_map, "", Literal::Table{}}},
       .placement = Placement::step,
       .effects = {Effect::observes}},
  };
}

Catalog make_small_catalog() {
  Catalog catalog;
  for (const auto& group : {data_nodes(), gradient_nodes(), other_nodes()}) {
    for (const NodeSpec& spec : group) catalog.nodes[spec.type] = spec;
  }
  catalog.models["codec"] = {
      .type = "codec",
      .options = {{"filters", Kind::integer, "Channels.", 32, between(1, 512)},
                  {"ratios", Kind::integers, "", Literal::List{2, 4}, at_least(1)}},
      .methods = {{"forward",
                   "",
                   {{"audio"}, {.name = "bandwidth", .optional = true}},
                   {{"audio"}, {"commitment"}}},
                  {"encode", "", {{"audio"}}, {{"codes"}}}}};
  catalog.models["critic"] = {
      .type = "critic", .methods = {{"forward", "", {{"audio"}}, {{"logits"}, {"features"}}}}};
  catalog.models["tied"] = {
      .type = "tied",
      .options =
          {{.name = "rate", .kind = Kind::integer, .default_value = 8000, .sets = AudioFact::rate}},
      .methods = {{"forward", "", {audio_port({"audio"})}, {audio_port({"audio"})}}},
      .audio_needs = [](const Options& options) {
        return AudioNeeds{.rate = options.integer("rate"), .hop = 80, .least_samples = 160};
      }};
  catalog.optimizers["adam"] = {
      .type = "adam",
      .options = {{"models", Kind::models},
                  {"lr", Kind::schedule, "Learning rate.", 1e-3, at_least(0)}}};
  return catalog;
}

}  // namespace

const Catalog& small_catalog() {
  static const Catalog catalog = make_small_catalog();
  return catalog;
}

}  // namespace flowrun::test
