#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/exec/built_node.h"
#include "runtime/exec/epochs.h"
#include "runtime/exec/file_batches.h"

namespace flowrun {

/// The nodes of one flow, and how its data divides into epochs and batches.
class BuiltFlow {
 public:
  BuiltFlow(const GraphFlow& flow, Session& session);

  [[nodiscard]] const GraphFlow& declared() const { return *declared_; }
  [[nodiscard]] const std::vector<BuiltNode>& nodes() const { return nodes_; }
  /// Null for a flow without data.
  [[nodiscard]] const Source* source() const { return source_; }
  [[nodiscard]] std::int64_t batch_size() const { return epochs_.batch_size(); }
  [[nodiscard]] double padding() const { return padding_; }
  [[nodiscard]] const Epochs& epochs() const { return epochs_; }
  [[nodiscard]] std::vector<Item> items_of(std::int64_t step) const;
  /// Its source has nothing, as when a single recording leaves none to hold out.
  [[nodiscard]] bool lacks_data() const { return epochs_.steps() == 0 && !file_batches_; }

  /// Makes the run's own pass go on where a stored one was.
  void resume(const DataPosition& position, std::vector<std::string> bad_items);
  [[nodiscard]] const std::vector<std::string>& earlier_bad_items() const { return bad_items_; }

  /// For the run's own flow, once the weights are loaded: lets a FileSource's files choose the
  /// batches, and leaves out those that are done.
  void follow_files(Session& session);
  /// Each rank has files of its own, and writes their results.
  [[nodiscard]] bool ranks_work_apart() const { return ranks_work_apart_; }
  /// The files that an earlier start of the command has finished.
  [[nodiscard]] std::int64_t finished_files() const { return finished_files_; }
  [[nodiscard]] bool reads_pipe() const;

 private:
  /// Empty if the flow has any other effect.
  [[nodiscard]] std::vector<FileWriter*> file_writers() const;
  void divide_data();

  const GraphFlow* declared_;
  std::vector<BuiltNode> nodes_;
  const Source* source_ = nullptr;
  double padding_ = 0;
  Epochs epochs_;
  std::optional<FileBatches> file_batches_;
  bool ranks_work_apart_ = false;
  std::int64_t finished_files_ = 0;
  std::vector<std::string> bad_items_;
};

}  // namespace flowrun
