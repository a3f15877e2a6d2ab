#include <ATen/ATen.h>

#include "nodes/layers/learned_fourier.h"
#include "nodes/layers/linear.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/registry.h"

// Models that turn what is known about an item into tokens for cross-attention.
namespace flowrun::jen1 {
namespace {

OptionSpec token_width_option() {
  return shape_option("width", OptionKind::integer, "The tokens are this wide", 1024);
}

std::vector<PortSpec> token_outputs() {
  return per_item(
      {{"tokens", "[batch, tokens, width]"}, {"mask", "[batch, tokens]: 0 for padding"}});
}

ModelSpec one_token_spec(std::string type, std::string help, OptionKind kind) {
  const Range range = between(-1e6, 1e6);
  return {
      .type = std::move(type),
      .help = std::move(help),
      .options = {token_width_option(),
                  shape_option("min", kind, "Lower values count as this", 0, range),
                  shape_option("max", kind, "Higher values count as this", 512, range)},
      .methods = {{"forward",
                   "One token for each item",
                   {plain_input("value", "[batch], or one number for a batch of one")},
                   token_outputs()}},
      .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
        if (options.number("max") <= options.number("min"))
          report_error("max", "max must be above min", "raise it");
      }};
}

/// [batch], from 0 to max - min.
Tensor clamped_offset(const Ports& ports, const Options& options, const Model& model) {
  const Tensor values = ports.in("value").tensor().reshape({-1});
  return values.to(model.tensors().front().tensor.device(), at::kFloat)
             .clamp(options.number("min"), options.number("max")) -
         options.number("min");
}

void yield_one_token(Ports& ports, const Tensor& token) {
  ports.out("tokens", token.unsqueeze(1));
  ports.out("mask", token.new_ones({token.size(0), 1}, at::kLong));
}

class TextConditioner : public Model {
 public:
  static ModelSpec spec() {
    return {.type = "text_conditioner",
            .help = "Projects a text encoder's states to tokens, and zeroes the padding.",
            .options = {shape_option("input_width", OptionKind::integer, "The states are this wide",
                                     1024),
                        token_width_option()},
            .methods = {{"forward",
                         "States to tokens",
                         {{"states", "[batch, tokens, input_width]"},
                          plain_input("mask", "[batch, tokens]: 0 for padding")},
                         token_outputs()}}};
  }

  TextConditioner(const Options& options, const Random& random)
      : input_width_(options.integer("input_width")),
        projection_(Scope(*this, random) / "proj_out", input_width_, options.integer("width")) {}

  void call(MethodCall& call) override {
    const Tensor states = shaped_input(call.ports, "states", {-1, -1, input_width_});
    const Tensor mask = shaped_input(call.ports, "mask", states.sizes().slice(0, 2));
    call.ports.out("tokens", projection_(states) * mask.unsqueeze(-1));
    call.ports.out("mask", mask);
  }

 private:
  std::int64_t input_width_;
  Linear projection_;
};

class IntConditioner : public Model {
 public:
  static ModelSpec spec() {
    return one_token_spec("int_conditioner", "A learned token for each whole number of a range.",
                          OptionKind::integer);
  }

  IntConditioner(const Options& options, const Random& random)
      : options_(options),
        embedding_(Scope(*this, random) / "int_embedder",
                   options.integer("max") - options.integer("min") + 1, options.integer("width")) {}

  void call(MethodCall& call) override {
    yield_one_token(call.ports,
                    embedding_(clamped_offset(call.ports, options_, *this).to(at::kLong)));
  }

 private:
  Options options_;
  Embedding embedding_;
};

class NumberConditioner : public Model {
 public:
  static ModelSpec spec() {
    return one_token_spec("number_conditioner", "A token that varies smoothly with a number.",
                          OptionKind::number);
  }

  NumberConditioner(const Options& options, const Random& random)
      : options_(options),
        features_(Scope(*this, random) / "embedder" / "embedding" / 0, frequencies),
        projection_(Scope(*this, random) / "embedder" / "embedding" / 1, (2 * frequencies) + 1,
                    options.integer("width")) {}

  void call(MethodCall& call) override {
    const double span = options_.number("max") - options_.number("min");
    yield_one_token(call.ports,
                    projection_(features_(clamped_offset(call.ports, options_, *this) / span)));
  }

 private:
  static constexpr std::int64_t frequencies = 128;

  Options options_;
  LearnedFourier features_;
  Linear projection_;
};

const Register<TextConditioner> text_conditioner_type;
const Register<IntConditioner> int_conditioner_type;
const Register<NumberConditioner> number_conditioner_type;

}  // namespace
}  // namespace flowrun::jen1
