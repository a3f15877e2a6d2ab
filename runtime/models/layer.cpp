#include "runtime/layer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/diagnostic.h"
#include "runtime/errors.h"
#include "runtime/recompute.h"

namespace flowrun {
namespace {

using SignalFunction = std::function<Tensor(const Tensor&)>;

LayerCall on_whole_signal(LayerCall call) {
  call.stream = nullptr;
  return call;
}

Tensor& stream_state(Stream& stream, const void* owner, std::string_view name) {
  return stream.memory[fmt::format("{} {}", owner, name)];
}

/// Gives the outputs that this piece completes. Here a period is `timing.stride` input frames.
Tensor run_in_windows(const SignalFunction& run, const Timing& timing, const Tensor& piece,
                      Stream& stream, const void* owner) {
  Tensor& kept = stream_state(stream, owner, "input");
  Tensor& kept_lead = stream_state(stream, owner, "lead");
  const Tensor input = appended(kept, piece);
  if (!input.defined() || input.size(-1) == 0) return {};
  // The periods at the input's start that are only context: their outputs have been given.
  const std::int64_t lead = kept_lead.defined() ? kept_lead.item<std::int64_t>() : 0;
  if (stream.ends) return run(input).slice(-1, lead * timing.upsampling);

  const auto periods_in = [&](double frames) {
    return (static_cast<std::int64_t>(frames) + timing.stride - 1) / timing.stride;
  };
  const std::int64_t lookahead = periods_in(timing.lookahead());
  // All of the receptive field, since padding at either end may mirror what lies beside it.
  const std::int64_t context = periods_in(std::max(timing.past, 0.0) + 1) + lookahead;
  const std::int64_t complete = (input.size(-1) / timing.stride) - lookahead;
  if (complete <= lead || (timing.waits_at_start() && complete < context)) {
    kept = input.clone();
    return {};
  }
  kept = input.slice(-1, std::max<std::int64_t>(0, complete - context) * timing.stride).clone();
  kept_lead = at::scalar_tensor(std::min(complete, context), at::kLong);
  return run(input.slice(-1, 0, (complete + lookahead) * timing.stride))
      .narrow(-1, lead * timing.upsampling, (complete - lead) * timing.upsampling);
}

/// A block may run again when the call is over, so it gets copies of all that the call points to.
Value run_as_block(Sequential::Layers layers, const Value& input, const LayerCall& call) {
  struct Kept {
    std::vector<std::shared_ptr<const Layer>> layers;
    BatchShare share;
    Random before;
    Random after;
    Value like_input;
    Value like_output = {};
  };
  const auto without_elements = [](const Tensor& tensor) {
    return tensor.new_empty({}).expand(tensor.sizes());
  };
  const Random random = call.random != nullptr ? *call.random : Random(0);
  const auto kept = std::make_shared<Kept>(Kept{
      {layers.begin(), layers.end()}, *call.share, random, random, input.map(without_elements)});
  Tensor output = run_block({input.tensor()}, [=](const std::vector<Tensor>& given) {
    kept->after = kept->before.for_items(kept->share);
    LayerCall own = call;
    own.random = &kept->after;
    own.share = &kept->share;
    const Value result = Sequential::run(
        kept->layers, kept->like_input.map([&](const Tensor&) { return given[0]; }), own);
    kept->like_output = result.map(without_elements);
    return result.tensor();
  });
  if (call.random != nullptr) *call.random = kept->after.for_items(*call.share);
  return kept->like_output.map([&](const Tensor&) { return output; });
}

Timing timing_of(Sequential::Layers layers) {
  Timing timing;
  for (const auto& layer : layers) timing = timing.then(layer->timing());
  return timing;
}

}  // namespace

Tensor appended(const Tensor& signal, const Tensor& more) {
  if (!signal.defined() || !more.defined()) return signal.defined() ? signal : more;
  // Channels stay last in memory, where the convolutions want them.
  return at::cat({signal.transpose(-1, -2), more.transpose(-1, -2)}, -2).transpose(-1, -2);
}

Value Layer::apply(const Value& input, const LayerCall& call) const {
  if (call.stream == nullptr) return probe_(forward(input, call));
  const Tensor output = forward_piece(input.absent() ? Tensor() : input.tensor(), call);
  return output.defined() ? probe_(Value(output)) : Value();
}

Tensor Layer::operator()(const Tensor& input, const LayerCall& call) const {
  const Value output = apply(input.defined() ? Value(input) : Value(), call);
  return output.absent() ? Tensor() : output.tensor();
}

void Layer::declare(const Scope& scope, const std::string& description, const Timing& timing) {
  timing_ = timing;
  label_ = fmt::format("{} ({})", scope.name(), description.substr(0, description.find(' ')));
  scope.describe({description, timing});
  probe_ = scope.probe();
}

Tensor Layer::forward_piece(const Tensor& piece, const LayerCall& call) const {
  constexpr std::int64_t most_frames = std::int64_t{1} << 24;
  const auto run = [&](const Tensor& signal) {
    return forward(signal, on_whole_signal(call)).tensor();
  };
  if (timing_.bounded()) return run_in_windows(run, timing_, piece, *call.stream, this);

  Tensor& whole = state(call, "whole");
  whole = appended(whole, piece);
  if (!whole.defined()) return {};
  if (std::max(whole.size(-1), whole.size(-1) / timing_.stride * timing_.upsampling) >
      most_frames) {
    throw InputError(fmt::format(
        "the model looks at all of a file at once, so it holds the whole file in memory, and this "
        "one is longer than {} samples; split it, or ask for pieces that are longer than the file",
        most_frames));
  }
  return call.stream->ends ? run(std::exchange(whole, {})) : Tensor();
}

OnnxValue Layer::to_onnx(const OnnxValue& /*input*/) const {
  throw InputError(fmt::format("layer {} has no ONNX form", label_));
}

Tensor& Layer::state(const LayerCall& call, std::string_view name) const {
  return stream_state(*call.stream, this, name);
}

Sequential::Sequential(const Scope& scope, std::string description)
    : scope_(scope), description_(std::move(description)) {
  declare(scope, description_, Timing());
}

void Sequential::add(std::shared_ptr<const Layer> layer) {
  layers_.push_back(std::move(layer));
  declare(timing_of(layers_));
  if (scope_) declare(*scope_, description_, timing());
}

Value Sequential::run(Layers layers, Value signal, const LayerCall& call) {
  if (Recomputing::applies() && call.stream == nullptr && signal.is_tensor()) {
    // This keeps the fewest: the blocks' inputs, and what one block records.
    const auto size = static_cast<std::size_t>(std::sqrt(layers.size()));
    for (; !layers.empty(); layers = layers.subspan(std::min(size, layers.size())))
      signal = run_as_block(layers.first(std::min(size, layers.size())), signal, call);
  }
  for (const auto& layer : layers) {
    const auto explained = [&](const std::exception& error) {
      if (layer->label().empty()) return plain_message(error);
      return fmt::format("layer {} failed on {}: {}", layer->label(), signal.describe(),
                         plain_message(error));
    };
    try {
      signal = layer->apply(signal, call);
    } catch (const InputError& error) {
      throw InputError(explained(error));
    } catch (const c10::Error& error) {
      throw std::runtime_error(explained(error));
    }
    if (signal.padded()) signal = signal.with(signal.lengths().filled(signal.tensor()));
  }
  return signal;
}

OnnxValue Sequential::to_onnx(const OnnxValue& input) const {
  OnnxValue signal = input;
  for (const auto& layer : layers_) signal = layer->to_onnx(signal);
  return signal;
}

Value Sequential::forward(const Value& input, const LayerCall& call) const {
  return run(layers_, input, call);
}

Tensor Sequential::forward_piece(const Tensor& piece, const LayerCall& call) const {
  if (!std::isfinite(timing().future)) return Layer::forward_piece(piece, call);
  // Neighbours share their windows, which spares long pieces a copy for each layer. Short pieces
  // would be mostly context, so each layer then keeps its own.
  constexpr std::int64_t few_periods = 16;
  Tensor& shares = state(call, "shares windows");
  if (!shares.defined() && !piece.defined()) return {};
  if (!shares.defined())
    shares = at::scalar_tensor(piece.size(-1) > few_periods * timing().stride, at::kBool);
  const auto stands_alone = [all = !shares.item<bool>()](const auto& layer) {
    return all || !layer->timing().bounded();
  };
  Tensor signal = piece;
  for (Layers rest = layers_; !rest.empty();) {
    const auto unbounded = std::ranges::find_if(rest, stands_alone);
    const Layers part = rest.first(std::max<std::ptrdiff_t>(1, unbounded - rest.begin()));
    const auto run_part = [&](const Tensor& window) {
      return run(part, window, on_whole_signal(call)).tensor();
    };
    signal = unbounded == rest.begin()
                 ? (*part.front())(signal, call)
                 : run_in_windows(run_part, timing_of(part), signal, *call.stream, part.data());
    rest = rest.subspan(part.size());
  }
  return signal;
}

}  // namespace flowrun
