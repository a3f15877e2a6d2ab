#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Eval : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "eval",
            .help =
                "Runs another flow to its end, without gradients, and logs its outputs as "
                "<flow>/<output>. Its `every` also fires on the last step.",
            .outputs_from = Outputs::of_flow,
            .options = {{"flow", OptionKind::flow, "The flow to run."},
                        {"models", OptionKind::model_map,
                         "Models that stand in for others there: { codec = \"codec_ema\" }.",
                         Literal::Table{}},
                        {"at_start", OptionKind::flag, "Also runs before a new run's first step.",
                         false},
                        {.name = "prefix",
                         .kind = OptionKind::text,
                         .help = "Logs under this name instead of the flow's.",
                         .optional = true}},
            .placement = Placement::step,
            .role = Role::eval,
            .effects = {Effect::mutates, Effect::observes}};
  }

  explicit Eval(const NodeSetup& setup)
      : flows_(&setup.flows),
        reporter_(&setup.reporter),
        flow_(setup.options.text("flow")),
        prefix_(setup.options.text(setup.options.has("prefix") ? "prefix" : "flow") + "/"),
        at_start_(setup.options.flag("at_start")) {
    flows_->prepare(flow_);
    for (const Literal::Entry& alias : setup.options.literal("models").as<Literal::Table>()) {
      aliases_[alias.key] = alias.value.as<std::string>();
    }
  }

  void start(Call& call) override {
    if (at_start_) run(call);
  }

  void get_ready() override { flows_->prefetch(flow_, aliases_); }

  void run(Call& call) override {
    for (const auto& [name, value] : flows_->evaluate(flow_, aliases_)) {
      if (value.is_one_number()) reporter_->log(prefix_ + name, value.number());
      call.out(name, value);
    }
  }

 private:
  Flows* flows_;
  Reporter* reporter_;
  std::string flow_;
  std::string prefix_;
  bool at_start_;
  ModelAliases aliases_;
};

const Register<Eval> eval_type;

}  // namespace
}  // namespace flowrun
