#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/expr/expr.h"
#include "core/options.h"
#include "core/spec.h"

// A graph file after expansion, checking and planning: flat flows of nodes whose expressions are
// bound. It points into the Catalog that it was checked against.
namespace flowrun {

struct Wire {
  std::string port;  ///< "audio", or "terms.mel" in a group.
  Expr expr;
  bool optional = false;
  Gradient gradient = Gradient::passes;
  Location where;
  Spread spread = Spread::undeclared;
  bool audio = false;
};

/// `every = n`, or `every = { "updates.g" = n }`.
struct Every {
  Expr interval;       ///< Over constants, `steps` and `epoch_steps`.
  int optimizer = -1;  ///< Whose updates it counts; -1 counts steps.
};

enum class Lane { data, step, background };

struct GraphNode {
  std::string name;  ///< "fake", or "stft/on_real" inside the subgraph instance `stft`.
  const NodeSpec* spec = nullptr;
  Options options;
  std::vector<Wire> wires;           ///< In file order.
  std::vector<std::string> outputs;  ///< Port names; `Expr::port` indexes them.
  bool open_outputs = false;         ///< Reading another name adds it to `outputs`.
  /// Those that its type or its method declares.
  std::vector<PortSpec> declared_outputs;
  std::optional<Expr> when;
  std::optional<Every> every;
  std::vector<int> needs;
  std::vector<std::optional<Expr>> otherwise;  ///< Empty, or one for each output.
  int concurrency =
      0;  ///< The most items that it takes at once in the data lane; 0 for any number.
  Location where;

  // The plan.
  Lane lane = Lane::step;
  /// It can never run (a constant false `when`, or it hangs on such a node), or nothing reads it
  /// and it has no effect. It is not built, and only yields its `otherwise`.
  bool pruned = false;
  /// Its wires and body record a tape, because a gradient can flow through it.
  bool keeps_tape = false;
  /// The optimizer that it differentiates for or steps, or -1.
  int optimizer = -1;
  /// For a node with `root` inputs: the nodes whose tape its gradient passes through. A node that
  /// steps an optimizer has the union of the lists of the nodes that differentiate for it above.
  std::vector<int> tape_nodes;
  /// A later node passes through some of `tape_nodes` too, so this one must not free the tape.
  bool retains_tape = false;
  /// The terms of `when` that read data, which a rehearsal honours. The others are its schedule.
  std::vector<Expr> guards;

  /// What is declared of an output. One that no declaration lists has only its spread.
  [[nodiscard]] PortSpec output_spec(std::size_t port) const;
};

struct FlowOutput {
  std::string name;
  Expr expr;  ///< Read when the flow ends, from reducers and from its last step.
};

/// One use of a subgraph, whose nodes are named "<name>/...".
struct SubgraphUse {
  std::string name;
  std::string type;
};

/// A use of a subgraph with `repeat`: consecutive nodes that run several times in a step.
struct GraphLoop {
  /// After each round, the node `to`, above the loop, takes the value of the node `from` in it.
  struct Carried {
    int from = 0;
    int to = 0;
  };

  std::string name;
  int first = 0;
  int end = 0;      ///< One past its last node.
  int counter = 0;  ///< The node above it that yields `index`.
  std::int64_t rounds = 1;
  std::vector<Carried> carried;
  Location where;

  [[nodiscard]] bool holds(int node) const { return node >= first && node < end; }
};

/// Calls of one method that may run as one, at the place of the last.
struct JointCall {
  std::vector<int> calls;
  std::vector<int> postponed;  ///< The nodes between them that read their results.
};

/// A node that a mistake kept out of its flow, as far as it can be drawn.
struct FaultyNode {
  std::string name;
  std::string type;
  int place = 0;  ///< How many of the flow's nodes stand above it.
};

/// A wire that a mistake kept from being bound, by the names of its nodes.
struct LooseWire {
  std::string from;
  std::string to;
};

/// What models compute in. Weights, and all else, stay float32.
enum class Precision { float32, bf16, fp16 };

/// In the order of `Precision`.
inline const std::vector<std::string> precision_names = {"float32", "bf16", "fp16"};

struct GraphFlow {
  std::string name;
  std::string help;
  std::vector<GraphNode> nodes;
  int batch =
      -1;  ///< The `batch` node. With one, node 0 is the source and 0..batch is the data lane.
  /// Over constants and `epoch_steps`. With neither `steps` nor `until`, a flow makes one pass over
  /// its data, or takes one step if it has none.
  std::optional<Expr> steps;
  std::optional<Expr> until;  ///< Over clocks and state; looked at before each step.
  std::vector<FlowOutput> outputs;
  std::vector<GraphLoop> loops;  ///< By their first node, so each comes before those inside it.
  bool trains = false;           ///< Some unpruned node steps an optimizer.
  Precision precision = Precision::float32;
  Location where;
  /// The flow whose run it starts from. If it trains, it has a run and optimizers of its own.
  std::string builds_on;
  std::vector<std::string> inherits;     ///< The models that it takes from there; empty for all.
  std::optional<std::int64_t> prefetch;  ///< The batches that are prepared ahead of the step.
  std::vector<JointCall> joint_calls;

  // For drawings.
  std::vector<SubgraphUse> uses;
  std::vector<FaultyNode> faulty_nodes;
  std::vector<LooseWire> loose_wires;
};

/// Another graph's run, which trains a model that has no `weights`.
struct Prerequisite {
  std::string graph;
  std::string preset;
  std::vector<std::string> overrides;  ///< As on a command line.
};

struct GraphModel {
  std::string name;
  const ModelSpec* spec = nullptr;
  Options options;
  std::string copy_of;  ///< Starts as a copy of this earlier model, whose spec and options it has.
  std::string weights;  ///< A file or folder to load from; may be empty.
  Location where;
  std::string stored_as = {};  ///< The name that `weights` is searched for first.
  std::optional<Prerequisite> trained_by = {};
  Literal remember = {};  ///< A table of params, which whoever loads this model's weights gets too.
  /// Those of them that a flow which does not train the model cannot change.
  std::vector<std::string> insists_on = {};
  bool recompute = false;  ///< Its blocks keep no tape, and run again in the backward pass.
};

struct GraphOptimizer {
  std::string name;
  const OptimizerSpec* spec = nullptr;
  Options options;
  Location where;
};

struct GraphState {
  std::string name;
  Literal initial;  ///< A flag or a number.
};

/// The `[init]` table: weights that a new run starts from.
struct GraphInit {
  std::string from;  ///< Defaults to the param `init`; empty when there is none.
  /// (ours, theirs). Empty means every model that is no copy and has no `weights` of its own.
  std::vector<std::pair<std::string, std::string>> models;
  bool partial = false;
  bool untrained = false;  ///< A flow that needs trained weights may do without them.
};

struct GraphParam {
  std::string name;
  std::string help;
  Literal value;
  std::string type = "any";
  Literal::List choices = {};
  bool optional = false;
};

struct GraphPreset {
  std::string name;
  std::string help;
  std::vector<std::string> keys;  ///< What it sets: "batch", "model.codec".
};

/// One key of the expanded graph, for telling what changed between two starts of a run.
struct Setting {
  std::string key;    ///< "train.load.seconds"
  std::string value;  ///< Inline TOML.
  bool harmless = false;

  // Checkpoints store none of these.
  bool at_default = false;   ///< An option that has its default value.
  bool expression = false;   ///< A wire, a condition or a schedule.
  bool reads_files = false;  ///< What the paths in it lead to shapes the run.
  bool scores = false;       ///< It shapes the score by which the best checkpoint is chosen.
};

struct Graph {
  std::string name;    ///< The file's name without folder and extension.
  std::string preset;  ///< The one in force, named or implied; may be empty.
  std::vector<std::string> presets;
  std::vector<GraphPreset> preset_details;
  std::vector<std::string> notices;  ///< What loading chose for the user, to be said once.
  std::uint64_t seed = 0;            ///< The param `seed`.
  std::vector<GraphParam> params;
  std::vector<GraphModel> models;
  std::vector<GraphOptimizer> optimizers;
  std::vector<GraphState> state;
  GraphInit init;
  std::vector<GraphFlow> flows;
  std::vector<Setting> settings;  ///< Harmless or not for the flow that it was loaded to run.
  /// The params that this flow's `steps` and `until` depend on, as they were written.
  Literal length_params;
  /// For a resume: the settings that the graph has with the stored run's `length_params`.
  std::vector<Setting> settings_at_stored_length;
  std::filesystem::path file;          ///< Absolute.
  std::vector<std::string> arguments;  ///< The command's name=value, with absolute path params.
  std::vector<std::string> fallback_params;  ///< The flow reads them, and `if_unset` stood in.
  bool lacks_plugins = false;                ///< It names some that were not to be loaded.
  /// One file that means the same from any folder, without includes, parents or arguments.
  std::string resolved_toml;

  /// Null when there is no such flow.
  [[nodiscard]] const GraphFlow* find_flow(std::string_view flow) const;
};

}  // namespace flowrun
