#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/graph.h"
#include "runtime/batch_share.h"
#include "runtime/lineage.h"
#include "runtime/ports.h"
#include "runtime/random.h"
#include "runtime/services.h"

namespace flowrun {

class Frame;

/// Thrown in the data lane when an item is unusable and always will be. The item is recorded with
/// this reason, then replaced in training and dropped elsewhere.
class BadItem : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown in the data lane when reading failed but might work another time. The node is tried
/// again, and then the run stops: replacing the item would make the run depend on luck.
class IoError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Which part of a file an item is, when its source cuts long files into consecutive pieces.
struct Piece {
  std::int64_t index = 0;
  std::int64_t count = 1;  ///< While a pipe goes on, it is two more than `index`.
  bool live = false;       ///< Someone waits for each piece's result.

  [[nodiscard]] bool whole() const { return count == 1; }
  [[nodiscard]] bool first() const { return index == 0; }
  [[nodiscard]] bool last() const { return index + 1 == count; }
};

/// The item that a data-lane node is working on.
struct Item {
  std::int64_t index = 0;  ///< Counts samples from the start of the flow.
  std::int64_t epoch = 0;
  std::int64_t slot = 0;  ///< Its place in the epoch; past the source's size when it fills a batch.
  int attempt = 0;        ///< How many bad items this slot drew before.
  std::string source;     ///< Its path, set by the source node.
  Piece piece = {};       ///< Also set by the source node.
};

/// What a node is built from. All that it refers to outlives the node.
struct NodeSetup {
  const GraphNode& node;
  const Options& options;
  const GraphFlow& flow;
  const Graph& graph;
  at::Device device;
  Random random;  ///< Keyed by seed, flow and node name only.
  Models& models;
  Reporter& reporter;
  RunFiles& files;
  Checkpoints& checkpoints;
  Flows& flows;
  Lineage& lineage;
};

/// One turn of a node: a step, or an item in the data lane.
class Call : public Ports {
 public:
  Call(Ports ports, Frame& frame, const Random& random, bool due, BatchShare share = {})
      : Ports(std::move(ports)),
        frame_(&frame),
        random_(random),
        due_(due),
        share_(std::move(share)) {}

  /// Keyed by seed, flow, node name and the step or item.
  [[nodiscard]] Random& random() { return random_; }
  /// Whether `every` fired; always true unless the node's role is `log` or `checkpoint`.
  [[nodiscard]] bool due() const { return due_; }
  /// Steps of this flow before this one.
  [[nodiscard]] std::int64_t step() const;
  /// The flow trains, and is not being run by `eval`.
  [[nodiscard]] bool training() const;
  /// The flow is being run by `eval`.
  [[nodiscard]] bool evaluating() const;
  /// The model that this pass uses under that name.
  [[nodiscard]] Model& model(const std::string& name) const;
  /// The value of one of the graph's expressions now, such as an optimizer's schedule.
  [[nodiscard]] Value evaluate(const Expr& expr, const Random& stream) const;

  [[nodiscard]] bool in_data_lane() const;
  /// Only in the data lane.
  [[nodiscard]] Item& item() const;
  /// From `batch` on: the paths of the batch's items on all ranks.
  [[nodiscard]] const std::vector<std::string>& sources() const;
  /// The same items by their names within their collection, which tell no local folders.
  [[nodiscard]] std::vector<std::string> source_names() const;
  /// Below `batch`: which part of its file the batch's one item is.
  [[nodiscard]] const Piece& piece() const;
  /// The bad items in the batches so far.
  [[nodiscard]] std::int64_t skipped_items() const;

  /// This rank's share of the node's inputs. If they are the same on all ranks, only rank 0 counts.
  [[nodiscard]] const BatchShare& share() const { return share_; }
  /// This rank's share of the step's batch, whatever the inputs are.
  [[nodiscard]] const BatchShare& batch_share() const;
  [[nodiscard]] Ranks& ranks() const;

  /// Counts this turn as skipped: the node yields its `otherwise`, and what `needs` it is skipped.
  void skip() { skipped_ = true; }
  [[nodiscard]] bool skipped() const { return skipped_; }
  /// Tells the user once, however often it is said. The item's path is added in the data lane.
  void warn(const std::string& message) const;

  /// Runs `write` in the background lane, or at once in the data lane. Below `batch`, it does so
  /// only if this call `writes`. It must own all that it uses. Returns a number to wait for.
  std::int64_t write(std::function<void()> write) const;
  void wait_for_write(std::int64_t number) const;
  /// False where files would be thrown away, as on all ranks but the first unless they share out
  /// whole files.
  [[nodiscard]] bool writes() const;

  /// Call before changing `tensor` in place, so that a non-finite step can be undone. A `lasting`
  /// change is undone only if it is itself not finite.
  void will_change(const Tensor& tensor, bool lasting = false) const;
  /// The same for all of a model's buffers.
  void will_change(const Model& model) const;
  /// Returns false, and changes nothing, if the value is not finite.
  [[nodiscard]] bool set_state(const std::string& name, const Value& value) const;
  /// Lets the optimizer collect this step's gradients, and returns whether its update is due. If
  /// they are not finite, the step's changes are undone; too many such steps in a row throw.
  [[nodiscard]] bool collect_gradients(Optimizer& optimizer) const;

 private:
  friend Frame& frame_of(const Call& call);

  Frame* frame_;
  Random random_;
  bool due_;
  bool skipped_ = false;
  BatchShare share_;
};

/// A node type's behaviour. In the data lane `run` is called from many threads at once, with
/// gradients off, and its result must depend only on its inputs, the item and `Call::random`.
class Node {
 public:
  virtual ~Node() = default;

  /// Below `batch`: before the first step of a new run, and each time `eval` starts the flow.
  virtual void start(Call& /*call*/) {}
  /// For a node that runs another flow: in the last few steps before it is due.
  virtual void get_ready() {}
  virtual void run(Call& call) = 0;
  /// Below `batch`: when the flow ends or pauses. A reducer sets its outputs here.
  virtual void finish(Call& /*call*/) {}

  /// By name, the code that it runs besides flowrun's own, so that a resume can tell a change.
  [[nodiscard]] virtual std::map<std::string, std::string> sources() const { return {}; }

  /// The node's own saved state: live tensors, which the runtime reads and restores in place.
  [[nodiscard]] virtual TensorMap state() const { return {}; }
};

/// A node that starts the data lane. `run` turns `Call::item` into outputs and sets its `source`;
/// for a replacement (`attempt` > 0) or a slot past `size` it draws an item with `Call::random`.
class Source : public Node {
 public:
  /// Items in an epoch.
  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// The files that they come from, by which bad ones are counted.
  [[nodiscard]] virtual std::int64_t files() const { return size(); }
  /// The share of the files that may be bad before the run stops.
  [[nodiscard]] virtual double bad_share_limit() const = 0;
  /// Lists the data in a fixed order, so that a resumed run can tell what changed. `name` does not
  /// change when the whole collection moves; `stamp` changes when the entry does.
  virtual void list(
      const std::function<void(std::string_view name, std::string_view stamp)>& visit) const = 0;

  /// What lies behind an entry of that list.
  struct Content {
    std::int64_t size = 0;
    std::uint64_t digest = 0;  ///< 0 if nothing of it was read.
    std::int64_t time = 0;     ///< Of the last change; 0 if the digest tells all.
  };
  /// One for each entry, or none if the stamps tell all.
  [[nodiscard]] virtual std::vector<Content> contents() const { return {}; }

  /// An item's `source` in a form that does not change when the whole collection moves.
  [[nodiscard]] virtual std::string name_of(const std::string& source) const { return source; }
};

/// A source that yields each file as one or more consecutive items, and so chooses its own batches.
class FileSource : public Source {
 public:
  struct File {
    std::string path;
    std::string name;
    std::int64_t first_slot = 0;
    std::int64_t pieces = 1;
    double fill = 1;  ///< For a file of one piece: the share of a whole piece that it takes.
  };

  [[nodiscard]] virtual File file(std::int64_t index) const = 0;
  /// Its one file is read in order, by the step's thread, until a piece is the last.
  [[nodiscard]] virtual bool is_pipe() const = 0;
};

/// A node that makes one result for each file of such a source. If a flow writes nothing else, each
/// rank takes files of its own.
class FileWriter : public Node {
 public:
  /// The file needs no work, since an earlier start of the same command has done it. It is called
  /// once the weights are loaded.
  [[nodiscard]] virtual bool has_finished(const FileSource::File& /*file*/) { return false; }
};

/// A node that ends the data lane. Each input of `run` is a list with one value for each item. An
/// output that is one whole number counts the items.
class Batcher : public Node {
 public:
  /// What becomes of an epoch's last batch when the items do not divide evenly.
  enum class Remainder { keep, drop, fill };

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual Remainder remainder() const = 0;
  /// What fills the last axis up to the longest item's, which another rank may have.
  [[nodiscard]] virtual double padding() const { return 0; }
};

}  // namespace flowrun
