#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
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
  any,  ///< Checked by the type's own `check`. One named "path" holds paths, made absolute.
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
  Literal default_value = {};  ///< The default. Without one the option is required, unless `optional`.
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
  passes,  ///< They flow from the node's outputs back into this input.
  stops,   ///< The node takes the value only.
  root,    ///< The node differentiates this input itself, and passes nothing on into it.
  target,  ///< The roots are differentiated with respect to this input. Also passes.
};

struct PortSpec {
  std::string name;
  std::string help;
  bool optional = false;
  bool group = false;  ///< A table of wires, `in.terms = { a = ..., b = ... }`.
  Gradient gradient = Gradient::passes;
};

/// Where a node may stand in a flow.
enum class Placement {
  anywhere,
  source,  ///< Starts the data lane.
  data,    ///< Above `batch`.
  batch,   ///< Ends the data lane.
  step,    ///< Below `batch`, or in a flow without data.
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
using OptionCheck = std::function<void(
    const Options& options, const std::vector<std::string>& wires, const ReportError& report_error)>;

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

  bool keeps_state = false;  ///< Has state of its own in checkpoints.
  bool draws = false;
  bool mutates = false;  ///< Changes weights, state or the run; never pruned.
  bool writes = false;   ///< Writes files, in the background lane when below `batch`; never pruned.
  /// Talks to other ranks itself. For any other node the runtime does: one that writes gets the
  /// whole batch, and one number made from a rank's items becomes the whole batch's mean.
  bool collective = false;
  bool reduces = false;  ///< Yields once, when its flow ends; only the flow's outputs read it.
  /// Its output starts a tape of its own (`watch`), whatever its input has.
  bool starts_tape = false;
  /// Its first input must be a node with an `optimizer` option, and it steps that optimizer.
  bool steps_optimizer = false;
  /// Its wire names must be declared under `[state]`.
  bool sets_state = false;
  /// Runs on every step that `when` allows, and asks `Call::due` whether `every` fired.
  bool paces_itself = false;
  /// Its `every` also fires on the flow's last step.
  bool fires_last = false;
  /// Only observes the run: adding, removing or changing it is harmless to a resumed run.
  bool observes = false;
  /// Its inputs choose the best checkpoint, and its state is the best score so far.
  bool chooses_best = false;
  /// Its inputs must be audio of one sample rate.
  bool compares_audio = false;

  OptionCheck check = {};
  /// An item's result depends on the other items, so several small batches do not add up to one.
  bool compares_items = false;
};

struct MethodSpec {
  std::string name;
  std::string help;
  std::vector<PortSpec> inputs = {};
  std::vector<PortSpec> outputs = {};
  bool streams = false;  ///< Takes a long item piece by piece; see `Stream`.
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
};

struct OptimizerSpec {
  std::string type;
  std::string help;
  std::vector<OptionSpec> options = {};  ///< Includes `models`, of that kind.
  OptionCheck check = {};
};

/// Every type that a graph may name.
struct Catalog {
  std::map<std::string, NodeSpec, std::less<>> nodes;
  std::map<std::string, ModelSpec, std::less<>> models;
  std::map<std::string, OptimizerSpec, std::less<>> optimizers;
};

}  // namespace flowrun
