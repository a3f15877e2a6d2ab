#pragma once

#include <functional>
#include <memory>

#include "nodes/output/output_target.h"

namespace flowrun {

/// A node that joins the pieces of each of its flow's files into one file. A file appears only once
/// all its pieces have been written. A batch of whole files gives one for each, without its
/// padding.
class PieceWriter : public FileWriter {
 public:
  /// Has the inputs `name` and `length` after the node's `own`, and the options of an OutputTarget.
  /// The first input is what a piece may lack, while the model has nothing to give.
  static NodeSpec spec_with(std::string type, std::string help, std::vector<PortSpec> own,
                            const std::vector<std::string>& formats);

  void run(Call& call) final;
  void finish(Call& call) override;

 protected:
  /// One file on its way. It is used in the background lane only.
  class Content {
   public:
    virtual ~Content() = default;
    virtual void add(const Ports& piece) = 0;
    virtual void finish(std::int64_t length) = 0;
    /// Once the file is in its place.
    virtual void placed(const std::filesystem::path& /*file*/, const std::string& /*source*/,
                        const std::string& /*name*/) {}
  };
  /// `length` is 0 while a pipe has not told it. The result may then be null, and the pieces wait.
  using Open = std::function<std::unique_ptr<Content>(OutputFile& file, const Ports& first_piece,
                                                      std::int64_t length)>;

  explicit PieceWriter(const NodeSetup& setup);

  /// For the constructor.
  void open_with(Open open);
  [[nodiscard]] const OutputTarget& target() const;

 private:
  struct Work;

  RunFiles* files_;
  std::shared_ptr<Work> work_;
};

}  // namespace flowrun
