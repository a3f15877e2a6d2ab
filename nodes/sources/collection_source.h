#pragma once

#include <functional>

#include "nodes/corpus/collection.h"
#include "runtime/node.h"

namespace flowrun {

/// A source of a collection's files that may be split, and that a run keeps apart from what it
/// evaluates and from what earlier runs were trained on.
class CollectionSource : public Source {
 public:
  [[nodiscard]] std::int64_t files() const override { return files_.size(); }
  [[nodiscard]] double bad_share_limit() const override { return max_bad_share_; }
  [[nodiscard]] std::vector<Content> contents() const override { return files_.contents(); }
  [[nodiscard]] std::string name_of(const std::string& source) const override {
    return files_.name_of_path(source);
  }

 protected:
  /// `request` is the node's own, as `files_request` begins it.
  CollectionSource(const NodeSetup& setup, CollectionRequest request);

  [[nodiscard]] const Collection& collection() const { return files_; }
  [[nodiscard]] bool has_unique_names() const { return request_.unique_names; }

  /// Makes a file the call's item, and yields its path, names and fields.
  void yield_file(std::int64_t file, Call& call) const;

 private:
  CollectionRequest request_;
  Collection files_;
  double max_bad_share_;
};

}  // namespace flowrun
