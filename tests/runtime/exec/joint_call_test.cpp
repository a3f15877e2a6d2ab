#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/registry.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

class Multiply : public Model {
 public:
  static ModelSpec spec() {
    return {.type = "multiply",
            .help = "Multiplies.",
            .methods = {{.name = "forward",
                         .help = "Multiplies.",
                         .inputs = {{"x", "Items"}, {"by", "A number"}},
                         .outputs = per_item({{"y", "The product"}}),
                         .joins_calls = true}}};
  }

  Multiply(const Options& /*options*/, const Random& /*random*/) {}

  void call(MethodCall& call) override {
    items.push_back(call.ports.in("x").tensor().size(0));
    call.ports.out("y", call.ports.in("x").tensor() * call.ports.in("by").number());
  }

  static inline std::vector<std::int64_t> items;
};

const Register<Multiply> multiply_type;

TEST(JointCalls, RunAsOneWhereOnlyTheirItemsDiffer) {
  TempFolder folder;
  Multiply::items.clear();
  const Outcome outcome = run_graph_text(folder, R"toml(
[model.m]
type = "multiply"
[flow.look]
[look]
a     = { type = "forward", model = "m", in = { x = "ones([1, 2])", by = 2 } }
of_a  = { type = "expr", in = "sum(a)" }
b     = { type = "forward", model = "m", in = { x = "ones([2, 2])", by = 3 } }
c     = { type = "forward", model = "m", in = { x = "ones([4, 2]) * 5", by = 2 } }
d     = { type = "forward", model = "m", in = { x = "ones([8, 2]) * of_a", by = 2 } }
probe = { type = "probe", in = { all = "of_a + 10 * sum(b) + 1000 * sum(c) + 100000 * sum(d)" } }
)toml");
  EXPECT_THAT(outcome.numbers("all"), testing::ElementsAre(4 + 120 + 80'000 + 12'800'000))
      << outcome.err;
  EXPECT_THAT(Multiply::items, testing::ElementsAre(5, 2, 8));
}

TEST(JointCalls, LeaveOutThoseWhoseConditionFails) {
  TempFolder folder;
  Multiply::items.clear();
  const Outcome outcome = run_graph_text(folder, R"toml(
[model.m]
type = "multiply"
[flow.look]
steps = 2
[look]
a     = { type = "forward", model = "m", in = { x = "ones([1, 2])", by = 2 } }
b     = { type = "forward", model = "m", in = { x = "ones([2, 2])", by = 2 }, when = "step == 1" }
of_b  = { type = "expr", in = "sum(b)", otherwise = "-1" }
probe = { type = "probe", in = { all = "sum(a) + 10 * of_b" } }
)toml");
  EXPECT_THAT(outcome.numbers("all"), testing::ElementsAre(4 - 10, 4 + 80)) << outcome.err;
  EXPECT_THAT(Multiply::items, testing::ElementsAre(3, 1, 3));  // The rehearsal runs both.
}

}  // namespace

}  // namespace flowrun::test
