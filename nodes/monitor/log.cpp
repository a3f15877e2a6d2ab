#include "nodes/eval/running_means.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Log : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "log",
        .help =
            "Writes each wire's mean since its last line to metrics.jsonl, as <flow>/<wire>: "
            "when `every` fires, and on the last step.",
        .any_inputs = PortSpec{.help = "A number or a tensor. Steps without a value do not count.",
                               .optional = true,
                               .gradient = Gradient::stops,
                               .spread = Spread::items},
        .placement = Placement::step,
        .role = Role::log,
        .effects = {Effect::keeps_state, Effect::writes, Effect::observes}};
  }

  explicit Log(const NodeSetup& setup)
      : reporter_(&setup.reporter),
        wires_(&setup.node.wires),
        prefix_(setup.flow.name + "/"),
        means_(setup.node.wires, RunningMeans::NonFinite::is_left_out) {}

  void start(Call& /*call*/) override { means_.clear(); }

  void run(Call& call) override {
    for (const auto& [name, value] : call.inputs()) means_.add(name, value, 1, call.share());
    if (!call.due()) return;
    write_means();
    means_.clear();
  }

  // The means stay, so that a paused run logs next what it would have logged anyway.
  void finish(Call& /*call*/) override { write_means(); }

  [[nodiscard]] TensorMap state() const override { return means_.state(); }

 private:
  void write_means() const {
    for (const Wire& wire : *wires_) {
      if (const auto mean = means_.mean(wire.port)) reporter_->log(prefix_ + wire.port, *mean);
    }
  }

  Reporter* reporter_;
  const std::vector<Wire>* wires_;
  std::string prefix_;
  RunningMeans means_;
};

const Register<Log> log_type;

}  // namespace
}  // namespace flowrun
