#include "runtime/exec/built_flow.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/exec/session.h"
#include "runtime/host/signals.h"

namespace flowrun {

BuiltFlow::BuiltFlow(const GraphFlow& flow, Session& session) : declared_(&flow) {
  nodes_.reserve(flow.nodes.size());
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    nodes_.emplace_back(flow, index, session);
  }
  if (flow.batch >= 0 && !flow.nodes[flow.batch].pruned) divide_data();
}

void BuiltFlow::divide_data() {
  source_ = dynamic_cast<const Source*>(nodes_.front().behaviour());
  const auto* batcher = dynamic_cast<const Batcher*>(nodes_[declared_->batch].behaviour());
  if (source_ == nullptr || batcher == nullptr) {
    throw std::logic_error("a data lane must start with a Source and end with a Batcher");
  }
  padding_ = batcher->padding();
  epochs_ = Epochs(source_->size(), batcher->size(), batcher->remainder());
  if (lacks_data() && (source_->size() > 0 || declared_->trains)) {
    throw InputError(fmt::format(
        "{}: flow '{}' has {} items, too few for one batch of {}; use a smaller batch or more data",
        declared_->nodes[declared_->batch].where.str(), declared_->name, source_->size(),
        batch_size()));
  }
}

std::vector<Item> BuiltFlow::items_of(std::int64_t step) const {
  if (reads_pipe()) return {{.index = step, .slot = step}};
  if (!file_batches_) return epochs_.items_of(step);
  std::vector<Item> items;
  for (const std::int64_t slot : file_batches_->at(step))
    items.push_back({.index = slot, .slot = slot});
  return items;
}

bool BuiltFlow::reads_pipe() const {
  const auto* files = dynamic_cast<const FileSource*>(source_);
  return files != nullptr && files->is_pipe();
}

std::vector<FileWriter*> BuiltFlow::file_writers() const {
  std::vector<FileWriter*> writers;
  for (const BuiltNode& node : nodes_) {
    const NodeSpec& spec = *node.declared().spec;
    if (node.declared().pruned) continue;
    if (auto* writer = dynamic_cast<FileWriter*>(node.behaviour())) {
      writers.push_back(writer);
    } else if (spec.role == Role::reduce ||
               (!spec.effects.empty() && spec.outputs_from != Outputs::of_method)) {
      return {};
    }
  }
  return writers;
}

void BuiltFlow::follow_files(Session& session) {
  const auto* source = dynamic_cast<const FileSource*>(source_);
  Ranks& ranks = session.ranks();
  if (reads_pipe()) {
    if (ranks.size() > 1) throw InputError("ranks cannot share a pipe; run one process");
    end_standard_input_at_stop();
    return;
  }
  if (source == nullptr || declared_->steps || declared_->until) return;
  const std::vector<FileWriter*> writers = file_writers();
  std::string finished(source->files(), 'n');
  for (std::int64_t file = 0; file < source->files() && session.writes(); ++file) {
    const auto has_it = [&](FileWriter* writer) {
      return writer->has_finished(source->file(file));
    };
    if (!writers.empty() && std::ranges::all_of(writers, has_it)) finished[file] = 'y';
  }
  finished = ranks.broadcast_bytes(std::move(finished));
  std::vector<FileSource::File> open;
  for (std::int64_t file = 0; file < source->files(); ++file) {
    if (finished[file] == 'n') open.push_back(source->file(file));
  }
  finished_files_ = source->files() - std::ssize(open);
  ranks_work_apart_ = ranks.grouped() && !writers.empty();
  std::vector<FileBatches> schedules =
      batch_files(std::move(open), batch_size(), ranks_work_apart_ ? ranks.size() : 1);
  // Ranks keep in step, so that they learn of each other's bad files and signals.
  const auto steps = std::ssize(*std::ranges::max_element(schedules, {}, &FileBatches::size));
  file_batches_ = std::move(schedules[ranks_work_apart_ ? ranks.rank() : 0]);
  file_batches_->resize(steps);
  epochs_ = epochs_.resized(steps * batch_size(), batch_size());
}

void BuiltFlow::resume(const DataPosition& position, std::vector<std::string> bad_items) {
  epochs_.go_on_from(position);
  bad_items_ = std::move(bad_items);
}

}  // namespace flowrun
