#pragma once

#include <functional>
#include <memory>

#include "nodes/output/output_target.h"
#include "runtime/files.h"

namespace flowrun {

/// A node that joins the pieces of each of its flow's files into one file. A file appears only once
/// all its pieces have been written.
class PieceWriter : public Node {
 public:
  /// Has the inputs `name` and `length` after the node's `own`, and the options of an OutputTarget.
  static NodeSpec spec_with(std::string type, std::string help, std::vector<PortSpec> own,
                            const std::vector<std::string>& formats);

  void run(Call& call) final;
  void finish(Call& call) final;

 protected:
  /// One file on its way. It is used in the background lane only.
  class Content {
   public:
    virtual ~Content() = default;
    virtual void add(const Ports& piece) = 0;
    virtual void finish() = 0;
  };
  using Open = std::function<std::unique_ptr<Content>(PartialFile& file, const std::string& format,
                                                      const Ports& first_piece)>;

  PieceWriter(const NodeSetup& setup, Open open);

 private:
  struct Work;

  RunFiles* files_;
  std::shared_ptr<Work> work_;
};

}  // namespace flowrun
