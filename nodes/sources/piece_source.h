#pragma once

#include <functional>
#include <string>
#include <vector>

#include "nodes/corpus/collection.h"
#include "runtime/node.h"

namespace flowrun {

/// A source that goes through its files by name, and yields each as consecutive pieces, so that a
/// file of any length takes little memory.
class PieceSource : public Source {
 public:
  /// Has the options that list the files, `seconds`, and the outputs `path` and `name` after the
  /// source's `own`.
  static NodeSpec spec_with(std::string type, std::string help, std::vector<PortSpec> own);

  [[nodiscard]] std::int64_t size() const override { return first_pieces_.back(); }
  [[nodiscard]] double bad_share_limit() const override;
  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override;
  void run(Call& call) final;

 protected:
  /// `count` gives a file's number of pieces, or throws BadItem.
  PieceSource(const NodeSetup& setup, const std::function<std::int64_t(const std::string&)>& count);

  /// Sets the source's own outputs for `call.item()`.
  virtual void read_piece(Call& call) = 0;

 private:
  Collection files_;
  double max_bad_share_;
  std::vector<std::int64_t> first_pieces_ = {0};  ///< For each file, and one past the last.
};

}  // namespace flowrun
