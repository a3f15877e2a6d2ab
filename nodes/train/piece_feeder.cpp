#include "nodes/train/piece_feeder.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

/// A level or a scale has no time in it.
bool is_signal(const Value& value) {
  return value.is_tensor() &&
         (value.tensor().dim() > 2 || (value.tensor().dim() == 2 && value.tensor().size(1) > 1));
}

/// The signals among a call's inputs, with what earlier pieces left of them.
class Backlog {
 public:
  Backlog(const std::vector<NamedValue>& inputs, Stream& stream)
      : inputs_(inputs), stream_(&stream) {
    const auto first = std::ranges::find_if(inputs, is_signal, &NamedValue::value);
    if (first == inputs.end())
      throw InputError("it got a file piece by piece, but no input of [batch, channels, frames]");
    const std::int64_t parts = count("parts");
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Value& value = inputs[port].value;
      if (!is_signal(value) || value.tensor().size(-1) != first->value.tensor().size(-1)) continue;
      signals_.push_back(port);
      part(port, parts) = value.tensor();
    }
    set_count("parts", parts + 1);
    set_count("frames", count("frames") + first->value.tensor().size(-1));
  }

  [[nodiscard]] std::int64_t frames() const { return count("frames"); }

  /// The inputs with their frames up to `end`. Those from `kept` on stay for later.
  std::vector<NamedValue> take(std::int64_t end, std::int64_t kept) {
    std::vector<NamedValue> window = inputs_;
    for (const std::size_t port : signals_) {
      std::vector<Tensor> parts;
      for (std::int64_t index = 0; index < count("parts"); ++index)
        parts.push_back(std::exchange(part(port, index), {}));
      const Tensor all = at::cat(parts, -1);
      part(port, 0) = all.slice(-1, kept).clone();
      window[port].value = window[port].value.with(all.slice(-1, 0, end));
    }
    set_count("parts", 1);
    set_count("frames", frames() - kept);
    return window;
  }

  [[nodiscard]] std::int64_t count(const std::string& name) const {
    const Tensor& number = stream_->memory["feeder " + name];
    return number.defined() ? number.item<std::int64_t>() : 0;
  }

  void set_count(const std::string& name, std::int64_t number) {
    stream_->memory["feeder " + name] = at::scalar_tensor(number, at::kLong);
  }

 private:
  Tensor& part(std::size_t port, std::int64_t index) {
    return stream_->memory[fmt::format("feeder input {} {}", port, index)];
  }

  std::vector<NamedValue> inputs_;
  Stream* stream_;
  std::vector<std::size_t> signals_;
};

/// How many frames of an output stand for each period of the input.
std::int64_t frames_for_a_period(const Value& output, std::int64_t periods, std::int64_t period) {
  const std::int64_t size = output.tensor().size(-1);
  const std::int64_t each = std::llround(static_cast<double>(size) / static_cast<double>(periods));
  if (each > 0 && std::abs(size - (each * periods)) <= each) return each;
  throw InputError(
      fmt::format("it gave {} for {} frames, which does not follow its hop of {}, so its pieces "
                  "cannot be joined",
                  output.describe(), periods * period, period));
}

/// Codes cannot fade, and change over at once.
Tensor faded_in(const Tensor& next, const Tensor& tail) {
  if (!tail.defined() || !next.is_floating_point()) return next;
  const std::int64_t size = std::min(tail.size(-1), next.size(-1));
  const Tensor share = (at::arange(size, next.options()) + 0.5) / size;
  return at::cat(
      {at::lerp(tail.slice(-1, 0, size), next.slice(-1, 0, size), share), next.slice(-1, size)},
      -1);
}

}  // namespace

std::vector<Value> PieceFeeder::feed(const std::vector<NamedValue>& inputs, Stream& stream,
                                     const Method& method) const {
  Backlog backlog(inputs, stream);
  const std::int64_t periods = backlog.frames() / period;
  const std::int64_t end = stream.ends ? backlog.frames() : periods * period;
  if (way == Way::whole || way == Way::in_order) {
    if (end == 0 || (!stream.ends && way == Way::whole)) return {};
    return method(backlog.take(end, end), way == Way::in_order ? &stream : nullptr);
  }
  const std::int64_t context = periods_in(past);
  const std::int64_t ahead = periods_in(future);
  // The periods at the start whose results have been given.
  const std::int64_t lead = backlog.count("lead");
  const std::int64_t complete = periods - ahead;
  if (!stream.ends && complete < std::max(lead + ahead, context)) return {};
  std::vector<Value> outputs =
      method(backlog.take(end, stream.ends ? end : (complete - context) * period), nullptr);
  backlog.set_count("lead", context);
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    Value& output = outputs[port];
    if (!is_signal(output)) continue;
    const std::string name = fmt::format("output {}", port);
    if (!stream.ends) backlog.set_count(name, frames_for_a_period(output, periods, period));
    const std::int64_t each = backlog.count(name);
    const Tensor all = output.tensor();
    // Frames that a model adds at the very end have no place in a file that went in pieces.
    const std::int64_t last = lead == 0 ? all.size(-1) : ((end + period - 1) / period) * each;
    Tensor given = all.slice(-1, lead * each, stream.ends ? last : complete * each);
    if (way == Way::cross_faded)
      given = faded_in(given, std::exchange(stream.memory["feeder tail of " + name],
                                            all.slice(-1, complete * each)));
    output = output.with(given);
  }
  return outputs;
}

}  // namespace flowrun
