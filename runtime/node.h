#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/graph.h"
#include "runtime/ports.h"
#include "runtime/random.h"

namespace flowrun {

class Session;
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
  std::int64_t count = 1;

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

/// What a node is built from.
struct NodeSetup {
  const GraphNode& node;
  const Options& options;
  const GraphFlow& flow;
  Session& session;  ///< Models, optimizers, state and the run folder; see runtime/exec/session.h.
  Random random;     ///< Keyed by seed, flow and node name only.
};

/// One turn of a node: a step, or an item in the data lane.
class Call : public Ports {
 public:
  Call(Ports ports, Frame& frame, const Random& random, bool due)
      : Ports(std::move(ports)), frame_(&frame), random_(random), due_(due) {}

  /// Keyed by seed, flow, node name and the step or item.
  [[nodiscard]] Random& random() { return random_; }
  /// Whether `every` fired; always true unless the node paces itself.
  [[nodiscard]] bool due() const { return due_; }
  /// Steps of this flow before this one.
  [[nodiscard]] std::int64_t step() const;
  /// The flow trains, and is not being run by `eval`.
  [[nodiscard]] bool training() const;
  /// Only in the data lane.
  [[nodiscard]] Item& item() const;

  /// Counts this turn as skipped: the node yields its `otherwise`, and what `needs` it is skipped.
  void skip() { skipped_ = true; }
  [[nodiscard]] bool skipped() const { return skipped_; }

  /// Tells the user once, however often it is said. The item's path is added in the data lane.
  void warn(const std::string& message) const;
  /// Runs `write` in the background lane, or at once in the data lane, and never in a rehearsal.
  /// Below `batch`, only rank 0 does. It must own all that it uses.
  void write(std::function<void()> write) const;
  /// Call before changing `tensor` in place, so that a non-finite step can be undone.
  void will_change(const Tensor& tensor) const;

  /// The rest of the step; see runtime/exec/frame.h.
  [[nodiscard]] Frame& frame() const { return *frame_; }

 private:
  Frame* frame_;
  Random random_;
  bool due_;
  bool skipped_ = false;
};

/// A node type's behaviour. In the data lane `run` is called from many threads at once, with
/// gradients off, and its result must depend only on its inputs, the item and `Call::random`.
class Node {
 public:
  virtual ~Node() = default;

  /// Below `batch`: before the first step of a new run, and each time `eval` starts the flow.
  virtual void start(Call& /*call*/) {}
  virtual void run(Call& call) = 0;
  /// Below `batch`: when the flow ends or pauses. A reducer sets its outputs here.
  virtual void finish(Call& /*call*/) {}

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
