#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "nodes/train/fitted_codec.h"
#include "nodes/train/padded_call.h"
#include "nodes/train/piece_feeder.h"
#include "runtime/node.h"
#include "runtime/precision.h"
#include "runtime/ranks.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"
#include "runtime/weight_cache.h"

namespace flowrun {
namespace {

class Forward : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "forward",
            .help = "Calls a method of a model, whose inputs and outputs it has.",
            .inputs = {{.name = "grad",
                        .help = "When false, this step's call records no tape.",
                        .optional = true,
                        .gradient = Gradient::enables}},
            .outputs_from = Outputs::of_method,
            .options = {{"model", OptionKind::method, "A model, or \"model.method\"."},
                        {.name = "mode",
                         .kind = OptionKind::text,
                         .help = "auto is train for a model that this flow trains or that has no "
                                 "weights, and otherwise eval.",
                         .default_value = "auto",
                         .choices = {"auto", "train", "eval"}},
                        {"autocast", OptionKind::flag,
                         "When false, it computes in float32 whatever the flow's precision.", true},
                        {"crossfade", OptionKind::number,
                         "A model that tells no reach gets a long file in pieces that overlap by "
                         "this many seconds; 0 gives it the file whole.",
                         0, between(0, 600)}},
            .placement = Placement::step,
            .effects = {Effect::mutates}};
  }

  explicit Forward(const NodeSetup& setup)
      : reporter_(&setup.reporter),
        device_(setup.device),
        precision_(setup.options.flag("autocast") ? setup.flow.precision : Precision::float32) {
    const std::string& target = setup.options.text("model");
    const std::size_t dot = target.find('.');
    model_ = target.substr(0, dot);
    const Graph& graph = setup.graph;
    const GraphModel& model = *std::ranges::find(graph.models, model_, &GraphModel::name);
    const ModelSpec& type = *model.spec;
    if (type.audio_needs) hop_ = type.audio_needs(model.options).hop;
    method_ = dot == std::string::npos ? type.methods.front().name : target.substr(dot + 1);
    const auto declared = std::ranges::find(type.methods, method_, &MethodSpec::name);
    recomputes_ = model.recompute;
    shares_buffers_ = type.collective;
    streams_ = declared != type.methods.end() && declared->streams;

    take_facts(model, setup.options.number("crossfade"));

    const auto trains_model = [&](const GraphNode& node) {
      if (node.pruned || node.optimizer < 0) return false;
      return std::ranges::count(graph.optimizers[node.optimizer].options.texts("models"), model_) >
             0;
    };
    const std::string& mode = setup.options.text("mode");
    // Without weights, it is an augmentation or a loss, which must act as it does in training.
    const bool is_function =
        setup.models.model(model_).tensors().empty() ||
        (type.open && model.weights.empty() && setup.models.model(model_).parameters().empty());
    training_ = mode == "auto" ? is_function || std::ranges::any_of(setup.flow.nodes, trains_model)
                               : mode == "train";
  }

  void run(Call& call) override {
    Model& model = call.model(model_);
    const bool training = training_ && call.training();
    if (training) call.will_change(model);
    std::optional<WeightCache::Use> cached;
    if (!call.training() && !call.evaluating())
      cached.emplace(cache_ ? *cache_ : cache_.emplace(model));
    if (call.piece().live && !said_latency_) say_latency(model, call);
    Stream* const stream = stream_for(call);
    std::vector<Value> outputs = stream == nullptr || streams_
                                     ? call_model(model, call, call.inputs(), stream)
                                     : feed_piece(model, call);
    if (!outputs.empty()) call.outputs() = std::move(outputs);
    // Lists stay as they are: float32 copies of a critic's features would double its memory.
    for (Value& output : call.outputs()) output = widened(output);
    if (training && !shares_buffers_) broadcast_buffers(model, call.ranks());
  }

 private:
  static void broadcast_buffers(const Model& model, Ranks& ranks) {
    if (!ranks.grouped()) return;
    std::vector<Tensor> buffers;
    for (const ModelTensor& entry : model.tensors()) {
      // `variable_data` hides the change from autograd, which has saved batch norm's running
      // statistics although it does not need them.
      if (entry.role != ModelTensor::Role::parameter)
        buffers.push_back(entry.tensor.variable_data());
    }
    ranks.broadcast_together(buffers);
  }

  void take_facts(const GraphModel& model, double crossfade) {
    const ModelSpec& type = *model.spec;
    crossfade_ = crossfade;
    if (!type.facts) return;
    facts_.values = type.facts(model.options);
    codec_ = CodecFacts::of(type, model.options);
    if (codec_ && codec_->fits_itself) codec_.reset();
    if (codec_) hop_ = codec_->hop;
  }

  std::vector<Value> call_model(Model& model, Call& call, std::vector<NamedValue> inputs,
                                Stream* stream) const {
    Ports ports(std::move(inputs), call.output_names());
    MethodCall method{.method = method_,
                      .ports = ports,
                      .training = training_ && call.training(),
                      .random = call.random(),
                      .stream = stream,
                      .share = call.share()};
    const Autocast autocast(precision_, device_);
    std::optional<Recomputing> recomputing;
    if (recomputes_) recomputing.emplace(&model);
    std::optional<FittedCodec> fitted;
    call_without_padding(codec_ ? fitted.emplace(model, *codec_) : model, method, hop_);
    return std::move(ports.outputs());
  }

  [[nodiscard]] PieceFeeder feeder_for(const Model& model, const Call& call) const {
    using enum PieceFeeder::Way;
    if (const auto timing = model.timing(method_); timing && timing->bounded())
      return {windows, timing->stride, timing->past, timing->future};
    const std::int64_t hop = facts_.has("hop") ? facts_.integer("hop") : 1;
    // Facts count in samples, and codes in frames.
    const bool in_frames = method_ == "decode";
    const std::int64_t period = in_frames ? 1 : hop;
    const auto frames_in = [&](double samples) {
      return in_frames ? samples / static_cast<double>(hop) : samples;
    };
    if (model.keeps_place(method_)) return {in_order, period};
    if (facts_.has("reach"))
      return {windows, period, frames_in(facts_.number("reach")),
              frames_in(facts_.number("reach"))};
    if (crossfade_ == 0) return {};
    const auto audio = std::ranges::find_if(call.inputs(), &Value::is_audio, &NamedValue::value);
    if (audio == call.inputs().end() && !facts_.has("sample_rate"))
      throw InputError("crossfade is in seconds, so the model needs the fact sample_rate");
    const double overlap =
        frames_in(crossfade_ * static_cast<double>(audio != call.inputs().end()
                                                       ? audio->value.audio().rate
                                                       : facts_.integer("sample_rate")));
    return {cross_faded, period, overlap, overlap};
  }

  /// The time from a piece's first sample until the call can give its result.
  void say_latency(const Model& model, const Call& call) {
    const auto is_signal = [](const Value& value) {
      return value.is_tensor() && value.tensor().dim() == 3;
    };
    const auto signal = std::ranges::find_if(call.inputs(), is_signal, &NamedValue::value);
    if (signal == call.inputs().end() || call.piece().last() || !facts_.has("sample_rate") ||
        !facts_.has("hop"))
      return;
    said_latency_ = true;
    double ahead = Timing::unbounded;
    if (const auto timing = model.timing(method_)) {
      const auto period = static_cast<double>(timing->stride);
      ahead = std::ceil(timing->lookahead() / period) * period;
    } else if (const PieceFeeder feeder = feeder_for(model, call);
               !streams_ && feeder.way != PieceFeeder::Way::whole) {
      ahead = feeder.way == PieceFeeder::Way::in_order
                  ? 0
                  : static_cast<double>(feeder.periods_in(feeder.future) * feeder.period);
    }
    const double frame_ms =
        1000 * (signal->value.is_audio() ? 1 : facts_.number("hop")) / facts_.number("sample_rate");
    const double piece_ms = frame_ms * static_cast<double>(signal->value.tensor().size(2));
    reporter_->say(fmt::format(
        "Latency of {}.{}: {}", model_, method_,
        std::isfinite(ahead)
            ? fmt::format("{:.1f} ms, from pieces of {:.1f} ms and {:.1f} ms of look-ahead",
                          piece_ms + (ahead * frame_ms), piece_ms, ahead * frame_ms)
            : "not bounded, since the model is not causal, or normalizes by the level of the whole "
              "input"));
  }

  std::vector<Value> feed_piece(Model& model, Call& call) {
    // A codec's `length` is the whole file's, and means nothing to a window.
    std::vector<NamedValue> inputs = call.inputs();
    const Value length = codec_ && method_ == "decode" ? call.in("length") : Value();
    if (codec_)
      std::erase_if(inputs, [](const NamedValue& input) { return input.name == "length"; });
    std::vector<Value> outputs =
        feeder_for(model, call)
            .feed(inputs, stream_, [&](std::vector<NamedValue> window, Stream* stream) {
              return call_model(model, call, std::move(window), stream);
            });
    const std::int64_t done = samples_given_;
    for (std::size_t port = 0; port < outputs.size() && codec_; ++port) {
      Value& output = outputs[port];
      if (call.output_names()[port] == "length") output = {};
      if (length.absent() || !output.is_audio()) continue;
      samples_given_ = done + output.tensor().size(-1);
      if (length.integer() == 0) continue;  // A pipe has not told it yet.
      output =
          FittedCodec(model, *codec_).cut_to_length(output, length.integer(), done, stream_.ends);
    }
    return outputs;
  }

  /// The node may have been skipped for a file's first pieces, if the one above had nothing yet.
  Stream* stream_for(const Call& call) {
    const Piece& piece = call.piece();
    if (piece.whole()) return nullptr;
    if (piece.first() || stream_.ends || call.sources() != stream_sources_) {
      stream_.memory.clear();
      samples_given_ = 0;
    }
    stream_sources_ = call.sources();
    stream_.ends = piece.last();
    return &stream_;
  }

  Reporter* reporter_;
  at::Device device_;
  Precision precision_;
  std::string model_;
  std::string method_;
  std::int64_t hop_ = 0;
  bool training_ = false;
  bool shares_buffers_ = false;
  bool streams_ = false;
  bool recomputes_ = false;
  Options facts_;
  std::optional<CodecFacts> codec_;  ///< If the model is a codec that must be fitted.
  double crossfade_ = 0;
  std::optional<WeightCache> cache_;
  bool said_latency_ = false;
  Stream stream_;
  std::vector<std::string> stream_sources_;
  std::int64_t samples_given_ = 0;
};

const Register<Forward> forward_type;

}  // namespace
}  // namespace flowrun
