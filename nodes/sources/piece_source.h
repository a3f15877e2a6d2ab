#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nodes/corpus/collection.h"
#include "runtime/node.h"

namespace flowrun {

/// A source that goes through its files by name, or through a pipe, and yields each as consecutive
/// pieces, so that any length takes little memory.
class PieceSource : public FileSource {
 public:
  /// Has the options that list the files, `seconds` and `each`, and the outputs `path`, `name` and
  /// `each` after the source's `own`.
  static NodeSpec spec_with(std::string type, std::string help, std::vector<PortSpec> own);

  [[nodiscard]] std::int64_t size() const override { return is_pipe() ? 1 : first_pieces_.back(); }
  [[nodiscard]] std::int64_t files() const override {
    return is_pipe() ? 1 : files_->size() * rounds();
  }
  [[nodiscard]] File file(std::int64_t index) const override;
  [[nodiscard]] bool is_pipe() const override { return !files_; }
  [[nodiscard]] double bad_share_limit() const override {
    return max_bad_share_ / static_cast<double>(rounds());
  }
  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override;
  void run(Call& call) final;

 protected:
  /// `measure` gives a file's length in pieces, with the fraction, or throws BadItem.
  PieceSource(const NodeSetup& setup, const std::function<double(const std::string&)>& measure);

  /// Sets the source's own outputs for `call.item()`, whose file has that name in its collection.
  virtual void read_piece(Call& call, const std::string& name) = 0;
  /// The same for what comes next from the standard input. Returns whether that has ended.
  virtual bool read_from_pipe(Call& call) = 0;

 private:
  [[nodiscard]] std::int64_t rounds() const { return std::max<std::int64_t>(1, std::ssize(each_)); }
  void run_on_pipe(Call& call);

  std::optional<Collection> files_;
  double max_bad_share_;
  std::vector<double> each_;
  bool is_live_;
  std::vector<double> lengths_;  ///< Of each file, in pieces.
  std::vector<std::int64_t> first_pieces_ = {
      0};  ///< For each round of each file, and one past the last.
  /// A rehearsal reads a pipe's first piece, which the run then needs again.
  std::optional<std::pair<Piece, std::vector<Value>>> last_read_;
};

}  // namespace flowrun
