#include "nodes/layers/nesting.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/check/layers.h"
#include "core/diagnostic.h"
#include "core/read/table.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Residual : public Layer {
 public:
  static LayerSpec spec() {
    return {"residual",
            "Adds the result of its own layers to its input",
            {nested_layers_option("Their result has the shape of the input")}};
  }

  Residual(const Options& options, const Scope& scope)
      : branch_(build_layers(options.literal("layers"), scope)) {
    declare(scope, "residual", branch_.timing().beside(Timing()));
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override {
    const Value result = branch_.apply(input, call);
    if (result.tensor().sizes() != input.tensor().sizes()) {
      throw InputError(fmt::format(
          "its layers must keep the shape, but give {}; convolutions need padding = \"same\" or "
          "\"causal\", and the last one the input's channels",
          result.describe()));
    }
    return input.with(input.tensor() + result.tensor());
  }

  /// The input waits for the branch, which may be recurrent or look ahead.
  [[nodiscard]] Tensor forward_piece(const Tensor& piece, const LayerCall& call) const override {
    if (timing().bounded() || !std::isfinite(timing().future))
      return Layer::forward_piece(piece, call);
    const Tensor result = branch_(piece, call);
    Tensor& waiting = state(call, "input");
    const Tensor input = appended(waiting, piece);
    const std::int64_t frames = result.defined() ? result.size(-1) : 0;
    if (input.defined()) waiting = input.slice(-1, frames);
    return result.defined() ? input.slice(-1, 0, frames) + result : result;
  }

 private:
  Sequential branch_;
};

double layers_within(const Literal& layer) {
  const Literal* inner = layer.find("layers");
  if (inner == nullptr || !inner->is<Literal::List>()) return 1;
  double count = 0;
  for (const Literal& one : inner->as<Literal::List>()) count += layers_within(one);
  const Literal* times = layer.find("times");
  return times != nullptr && times->is_number() ? count * times->number() : count;
}

/// Multiplies the last axis's dilation in every layer that has one.
void dilate(Literal& layers, std::int64_t factor) {
  for (Literal& layer : layers.as<Literal::List>()) {
    for (auto& [key, value, where] : layer.as<Literal::Table>()) {
      if (key == "layers" && value.is<Literal::List>()) dilate(value, factor);
      if (key != "dilation") continue;
      Literal& along_time = value.is<Literal::List>() ? value.as<Literal::List>().back() : value;
      if (along_time.is<std::int64_t>()) along_time.as<std::int64_t>() *= factor;
    }
  }
}

class Repeat : public Sequential {
 public:
  static LayerSpec spec() {
    return {
        "repeat",
        "Runs its own layers several times in a row, each time with weights of their own",
        {{"times", OptionKind::integer, "The number of rounds", {}, between(1, 1000)},
         {"dilate", OptionKind::integer,
          "Multiplies the convolutions' dilation from each round to the next", 1, between(1, 16)},
         nested_layers_option("The layers of one round")},
        check};
  }

  Repeat(const Options& options, const Scope& scope) : Sequential(scope, "repeat") {
    Literal round = options.literal("layers");
    for (std::int64_t index = 0; index < options.integer("times"); ++index) {
      if (index > 0) dilate(round, options.integer("dilate"));
      add(build_layers(round, scope / index));
    }
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& /*wires*/,
                    const ReportError& report_error) {
    constexpr double most_layers = 10'000;
    constexpr double widest = 65'536;
    if (layers_within(options.values) > most_layers)
      report_error("times", fmt::format("this makes more than {} layers", most_layers),
                   "repeat less often");
    if (std::pow(options.number("dilate"), options.number("times") - 1) > widest) {
      report_error("dilate", fmt::format("the last round's dilation would be above {}", widest),
                   "put a repeat with fewer rounds inside another");
    }
  }
};

const Register<Residual> residual_type;
const Register<Repeat> repeat_type;

}  // namespace

OptionSpec nested_layers_option(std::string help) {
  return {"layers", OptionKind::layers, std::move(help)};
}

Sequential build_layers(const Literal& list, const Scope& scope) {
  const Registry& registry = Registry::instance();
  const auto refuse = [](const auto& /*option*/, const auto& message, const auto& /*fix*/) {
    throw InputError(message);
  };
  Sequential network;
  for (const DeclaredLayer& layer : read_layers(list, registry.catalog, refuse))
    network.add(
        registry.layers.at(layer.spec->type)(layer.options, scope / std::ssize(network.layers())));
  return network;
}

}  // namespace flowrun
