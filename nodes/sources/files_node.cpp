#include <algorithm>

#include "core/read/table.h"
#include "nodes/sources/collection_source.h"
#include "nodes/sources/files.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class FilesNode : public CollectionSource {
 public:
  static NodeSpec spec() { return files_spec(); }

  explicit FilesNode(const NodeSetup& setup)
      : CollectionSource(setup, files_request(setup.node)),
        order_(setup.random.at("order")),
        each_(setup.options.has("each") ? setup.options.numbers("each") : std::vector<double>{}),
        shuffle_(setup.options.flag("shuffle")) {}

  [[nodiscard]] std::int64_t size() const override { return collection().slots() * rounds(); }

  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t file = 0; file < files(); ++file)
      visit(collection().name(file), collection().stamp(file));
  }

  void run(Call& call) override {
    Item& item = call.item();
    const bool draws = item.attempt > 0 || item.slot >= size();
    const std::int64_t place = draws ? call.random().below(size()) : item.slot;
    const std::int64_t slot = place / rounds();
    if (!each_.empty() && holds(call.output_names(), "each"))
      call.out("each", each_[place % rounds()]);
    yield_file(
        shuffle_ ? collection().shuffled(order_, item.epoch, slot) : collection().in_order(slot),
        call);
  }

 private:
  [[nodiscard]] std::int64_t rounds() const { return std::max<std::int64_t>(1, std::ssize(each_)); }

  Random order_;
  std::vector<double> each_;
  bool shuffle_;
};

const Register<FilesNode> files_type;

}  // namespace
}  // namespace flowrun
