#include <algorithm>

#include "core/read/table.h"
#include "nodes/data/files.h"
#include "runtime/registry.h"
#include "runtime/session.h"

namespace flowrun {
namespace {

class FilesNode : public Source {
 public:
  static NodeSpec spec() { return files_spec(); }

  explicit FilesNode(const NodeSetup& setup)
      : request_(files_request(setup.node)),
        files_(request_),
        order_(setup.random.at("order")),
        each_(setup.options.has("each") ? setup.options.numbers("each") : std::vector<double>{}),
        shuffle_(setup.options.flag("shuffle")),
        max_bad_share_(setup.options.number("max_bad_share")) {
    for (const std::string& warning : files_.warnings()) setup.session.warn(warning);
  }

  [[nodiscard]] std::int64_t size() const override { return files_.size() * rounds(); }
  [[nodiscard]] std::int64_t files() const override { return files_.size(); }
  [[nodiscard]] double bad_share_limit() const override { return max_bad_share_; }

  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t file = 0; file < files_.size(); ++file) {
      visit(files_.name(file), files_.stamp(file));
    }
  }

  void run(Call& call) override {
    Item& item = call.item();
    const bool draws = item.attempt > 0 || item.slot >= size();
    const std::int64_t place = draws ? call.random().below(size()) : item.slot;
    const std::int64_t slot = place / rounds();
    if (!each_.empty() && holds(call.output_names(), "each"))
      call.out("each", each_[place % rounds()]);
    const std::int64_t file = shuffle_ ? files_.shuffled(order_, item.epoch, slot) : slot;
    yield_file(files_, request_, file, call);
  }

 private:
  [[nodiscard]] std::int64_t rounds() const { return std::max<std::int64_t>(1, std::ssize(each_)); }

  CollectionRequest request_;
  Collection files_;
  Random order_;
  std::vector<double> each_;
  bool shuffle_;
  double max_bad_share_;
};

const Register<FilesNode> files_type;

}  // namespace
}  // namespace flowrun
