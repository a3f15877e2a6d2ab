#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/literal.h"
#include "core/options.h"

// Declarations of node, model and optimizer types. One declaration feeds checking, help, the
// reference page and the drawing.
namespace flowrun {

enum class OptionKind {
  flag,
  integer,
  number,
  text,      ///< One of `choices`, if there are any.
  path,      ///< Text; a relative path starts at the working directory.
  file,      ///< Text; a relative path starts at the graph file that it is written in.
  texts,     ///< A list.
  integers,  ///< A list. The range holds for each element, here and below.
  numbers,
  number_table,   ///< Names to numbers.
  schedule,       ///< A number, an expression over clocks and state, or `{ schedule = ... }`.
  model,          ///< The name of a model that the node reads.
  written_model,  ///< The name of a model whose weights the node overwrites.
  method,         ///< "model" or "model.method"; see `Outputs::of_method`.
  models,         ///< A list of model names.
  model_map,      ///< Model names to model names.
  optimizer,
  flow,
  paths,   ///< A path, a table with a `path`, or a list of either; they are made absolute.
  layers,  ///< A list of tables, each of which has a layer's `type` and its options.
  any,     ///< Checked by the type's own `check`.
};

struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool above_min = false;  ///< `min` itself is excluded.
};

constexpr Range at_least(double min) { return {.min = min}; }
constexpr Range above(double min) { return {.min = min, .above_min = true}; }
constexpr Range between(double min, double max) { return {.min = min, .max = max}; }

/// What a node's option settles about the audio that the node yields.
enum class AudioFact { none, rate, seconds, channels };

struct OptionSpec {
  std::string name;
  OptionKind kind = OptionKind::any;
  std::string help;
  Literal default_value =
      {};  ///< The default. Without one the option is required, unless `optional`.
  Range range = {};
  std::vector<std::string> choices = {};
  bool optional = false;
  bool harmless = false;  ///< Changing it does not make a resumed run a different run.
  AudioFact sets = AudioFact::none;
  /// A model's weights only make sense with the value that they were made with.
  bool of_weights = false;
};

/// What becomes of gradients at an input.
enum class Gradient {
  passes,   ///< They flow from the node's outputs back into this input.
  stops,    ///< The node takes the value only.
  root,     ///< The node differentiates this input itself, and passes nothing on into it.
  target,   ///< The roots are differentiated with respect to this input. Also passes.
  enables,  ///< While it is false, the node records no tape. The node itself does not see it.
};

/// How a port's value spreads over ranks, each of which has a part of the batch.
enum class Spread {
  /// An input then has this rank's items, or the whole batch if the node writes files. flowrun's
  /// own outputs must say more. A plugin's counts as `items`, and must not be one real number.
  undeclared,
  items,  ///< This rank's items along the first axis. A value without axes is replicated.
  mean,   ///< A mean over this rank's items, which the runtime all-reduces.
  sum,    ///< A sum over this rank's items, which the runtime all-reduces.
  /// The same on every rank. The runtime all-gathers the items of such an input.
  replicated,
  inherited,  ///< The value itself tells, as it does when the node hands an input on.
  /// For ports that no declaration knows: one real number is a `mean`, and all else is `items`.
  by_shape,
};

struct PortSpec {
  std::string name;
  std::string help;
  bool optional = false;
  bool group = false;  ///< A table of wires, `in.terms = { a = ..., b = ... }`.
  Gradient gradient = Gradient::passes;
  Spread spread = Spread::undeclared;
  /// It carries audio. The checker wants one rate at all such inputs, and hands what it knows of
  /// them on to such outputs.
  bool audio = false;
};

inline PortSpec audio_port(PortSpec port) {
  port.audio = true;
  return port;
}

inline PortSpec spread_as(Spread spread, PortSpec port) {
  port.spread = spread;
  return port;
}

/// Gives the spread to each of the ports that declares none of its own.
inline std::vector<PortSpec> all_spread_as(Spread spread, std::vector<PortSpec> ports) {
  for (PortSpec& port : ports) {
    if (port.spread == Spread::undeclared) port.spread = spread;
  }
  return ports;
}

inline std::vector<PortSpec> per_item(std::vector<PortSpec> ports) {
  return all_spread_as(Spread::items, std::move(ports));
}

inline std::vector<PortSpec> batch_means(std::vector<PortSpec> ports) {
  return all_spread_as(Spread::mean, std::move(ports));
}

inline std::vector<PortSpec> replicated(std::vector<PortSpec> ports) {
  return all_spread_as(Spread::replicated, std::move(ports));
}

/// Where a node may stand in a flow.
enum class Placement {
  anywhere,
  data,  ///< Above `batch`.
  step,  ///< Below `batch`, or in a flow without data.
};

/// The part that a node plays in the plan of its flow.
enum class Role {
  plain,
  source,  ///< Starts the data lane.
  batch,   ///< Ends the data lane.
  watch,   ///< Its output starts a tape of its own, whatever its input has.
  /// It replaces the gradient of its roots by a constant, so nothing differentiates them again.
  balancer,
  update,   ///< Steps the optimizer of the node that its first input reads.
  set,      ///< Its wire names must be declared under `[state]`.
  require,  ///< Judges its input, so a rehearsal runs it only on what a real step would give.
  reduce,   ///< Yields once, when its flow ends; only the flow's outputs read it.
  eval,     ///< Its `every` also fires on the flow's last step.
  log,      ///< Runs on every step that `when` allows, and asks `Call::due` whether `every` fired.
  checkpoint,  ///< Runs as `log` does. Its inputs choose the best checkpoint.
};

/// What a node does besides yielding its outputs.
enum class Effect {
  keeps_state,  ///< It has state of its own in checkpoints.
  mutates,      ///< It changes weights, state or the run, and is never pruned.
  writes,    ///< It writes files, in the background lane when below `batch`, and is never pruned.
  observes,  ///< It only observes the run, which resumes although it is added, removed or changed.
  /// An item's result depends on the other items, so several small batches do not add up to one.
  couples_items,
};

/// Where a node's output ports come from. The first port is what the bare node name reads.
enum class Outputs {
  declared,   ///< `outputs`.
  of_inputs,  ///< One for each wire, under its name, then `outputs`.
  of_method,  ///< Inputs and outputs are those of the model method that its `method` option names.
  of_flow,    ///< The outputs of the flow that its `flow` option names.
  on_demand,  ///< `outputs`, then any other name that the flow reads (a manifest's columns).
};

/// Reports a mistake in one option, or in the whole declaration when `option` is empty.
using ReportError = std::function<void(const std::string& option, const std::string& message,
                                       const std::string& fix)>;

/// Checks what ranges cannot, such as two options against each other. Runs only on options that
/// are otherwise sound. `wires` holds the node's wire names; it is empty for models.
using OptionCheck =
    std::function<void(const Options& options, const std::vector<std::string>& wires,
                       const ReportError& report_error)>;

struct NodeSpec {
  std::string type;
  std::string help;
  /// `in = "x"` wires the first of these, or a port named "value" if `any_inputs` is set.
  std::vector<PortSpec> inputs = {};
  /// Also takes wires under names of the user's choice, which behave as this port does.
  std::optional<PortSpec> any_inputs = {};
  std::vector<PortSpec> outputs = {};
  Outputs outputs_from = Outputs::declared;
  std::vector<OptionSpec> options = {};
  Placement placement = Placement::anywhere;

  Role role = Role::plain;
  std::set<Effect> effects = {};
  OptionCheck check = {};
  /// Above `batch` it may wait for files, and so runs on threads that are kept for that.
  bool reads_files = false;
  /// For a metric, which has no gradient: the type of the nearest loss that has one.
  std::string loss_instead = {};

  [[nodiscard]] bool has(Effect effect) const { return effects.contains(effect); }
};

struct MethodSpec {
  std::string name;
  std::string help;
  std::vector<PortSpec> inputs = {};
  std::vector<PortSpec> outputs = {};
  bool streams = false;  ///< Takes a long item piece by piece; see `Stream`.
  /// All its tensors have the items along their first axis, each item's result depends on nothing
  /// else, and it draws and changes nothing. So several calls in a step may run as one.
  bool joins_calls = false;
};

/// What a model's input `audio` must be like; 0 where anything goes.
struct AudioNeeds {
  std::int64_t rate = 0;
  std::int64_t channels = 0;
  std::int64_t hop = 0;  ///< It pads audio whose length is no multiple of this.
  std::int64_t least_samples = 0;
};

struct ModelSpec {
  std::string type;
  std::string help;
  std::vector<OptionSpec> options = {};
  std::vector<MethodSpec> methods = {};  ///< The first is what the bare model name calls.
  OptionCheck check = {};
  /// Its ports are known only once it is built, so a graph may name any method, input and output.
  bool open = false;
  std::function<AudioNeeds(const Options&)> audio_needs = {};
  /// Its buffers learn from the items of all ranks. Otherwise every rank gets rank 0's.
  bool collective = false;
  /// The tensor that gives the files made with the model their meaning, such as a codebook. Weights
  /// that agree in it read each other's files. Without such a tensor, all must agree.
  std::string identified_by = {};
  /// A table of what flows may ask of it, such as its `hop`; docs/models.md lists them. For an
  /// `open` type this may run the user's code.
  std::function<Literal(const Options&)> facts = {};
};

struct OptimizerSpec {
  std::string type;
  std::string help;
  std::vector<OptionSpec> options = {};  ///< Includes `models`, of that kind.
  OptionCheck check = {};
};

struct LayerSpec {
  std::string type;
  std::string help;
  /// Where a list leaves `in` out, it is the `out` or `in` of the nearest layer above that has one.
  std::vector<OptionSpec> options = {};
  OptionCheck check = {};
  bool hides_width = false;  ///< The next layer's `in` depends on the data.
  /// For a type with `layers` of its own: the width that they start from, if not the one it gets.
  std::function<std::int64_t(const Options&)> inner_width = {};
};

/// An option as graph files of an earlier release may have it.
struct FormerOption {
  std::string type;
  std::string key;
  std::string only_value = {};  ///< In TOML. Written with this value, the option is passed over.
  std::string new_key = {};
};

/// Every type that a graph may name.
struct Catalog {
  std::map<std::string, NodeSpec, std::less<>> nodes;
  std::map<std::string, ModelSpec, std::less<>> models;
  std::map<std::string, OptimizerSpec, std::less<>> optimizers;
  std::map<std::string, LayerSpec, std::less<>> layers;
  std::vector<FormerOption> former_options;
  std::map<std::string, std::string> former_types;  ///< By the names that an earlier release had.
};

}  // namespace flowrun
