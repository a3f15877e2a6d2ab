#include "runtime/exec/built_flow.h"

#include <fmt/format.h>

#include <algorithm>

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

void BuiltFlow::resume(const DataPosition& position, std::vector<std::string> bad_items) {
  epochs_.go_on_from(position);
  bad_items_ = std::move(bad_items);
}

}  // namespace flowrun
