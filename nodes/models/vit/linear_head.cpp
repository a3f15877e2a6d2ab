#include <ATen/ATen.h>

#include "nodes/layers/linear.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/registry.h"

namespace flowrun::vit {
namespace {

class LinearHead : public Model {
 public:
  static ModelSpec spec() {
    return {
        .type = "linear_head",
        .help = "A linear classifier that starts near zero, to put on an encoder's features.",
        .options = {shape_option("width", OptionKind::integer, "The features are this wide", {}),
                    shape_option("classes", OptionKind::integer, "It tells this many classes apart",
                                 {})},
        .methods = {{"forward",
                     "Features to logits",
                     {{"x", "[batch, width]"}},
                     per_item({{"logits", "[batch, classes]"}})}}};
  }

  LinearHead(const Options& options, const Random& random)
      : width_(options.integer("width")),
        linear_(Scope(*this, random), width_, options.integer("classes"),
                {.zero_bias = true,
                 .initial_weight =
                     random.at("weight").normal({options.integer("classes"), width_}) * 2e-5}) {}

  void call(MethodCall& call) override {
    call.ports.out("logits", linear_(shaped_input(call.ports, "x", {-1, width_})));
  }

 private:
  std::int64_t width_;
  Linear linear_;
};

const Register<LinearHead> linear_head_type;

}  // namespace
}  // namespace flowrun::vit
