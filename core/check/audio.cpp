#include "core/check/audio.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/check/options.h"
#include "core/plan/plan.h"
#include "core/read/words.h"

namespace flowrun {
namespace {

/// What is known of the audio on a wire. Each value lies where the user wrote it.
using AudioFacts = std::map<AudioFact, Literal>;

bool keeps_audio(const std::string& function) {
  return holds({"+", "-", "*", "/", "neg", "abs", "tanh", "clamp", "lerp", "detach", "normal_like"},
               function);
}

AudioFacts settled_by(const std::vector<OptionSpec>& specs, const Options& options) {
  AudioFacts facts;
  for (const OptionSpec& spec : specs) {
    if (spec.sets != AudioFact::none && options.has(spec.name))
      facts[spec.sets] = options.literal(spec.name);
  }
  return facts;
}

/// An option that is neither there nor optional was at fault.
bool all_sound(const std::vector<OptionSpec>& specs, const Options& options) {
  return std::ranges::all_of(
      specs, [&](const OptionSpec& spec) { return spec.optional || options.has(spec.name); });
}

class AudioChecker {
 public:
  AudioChecker(const GraphFlow& flow, const LoadContext& load) : flow_(flow), load_(load) {}

  void check() {
    for (const GraphNode& node : flow_.nodes) {
      about(node, flow_, load_.report);
      std::map<std::string, AudioFacts> inputs;
      AudioFacts taken;
      for (const Wire& wire : node.wires) {
        if (node.pruned) continue;
        inputs[wire.port] = facts_of(wire.expr);
        if (wire.audio) combine(taken, inputs[wire.port]);
      }
      if (const GraphModel* model = called_model(node)) check_needs(*model, taken);

      std::vector<AudioFacts> outputs;
      for (std::size_t port = 0; port < node.outputs.size(); ++port) {
        const bool hands_on = node.spec->outputs_from == Outputs::of_inputs;
        outputs.push_back(with_otherwise(
            node, port, hands_on ? inputs[node.outputs[port]] : made_by(node, port, taken)));
      }
      yields_.push_back(std::move(outputs));
    }
  }

 private:
  /// Null unless the node calls a model that says what audio it needs.
  [[nodiscard]] const GraphModel* called_model(const GraphNode& node) const {
    const std::vector<std::string> methods = options_of_kind(node, OptionKind::method);
    const GraphModel* model = methods.empty() ? nullptr : find_model(load_.graph, methods[0]);
    const bool says = model != nullptr && model->spec != nullptr && model->spec->audio_needs;
    return says && all_sound(model->spec->options, model->options) ? model : nullptr;
  }

  AudioFacts facts_of(const Expr& expr) {
    if (expr.kind == Expr::Kind::wire) return yields_.at(expr.index).at(expr.port);
    AudioFacts facts;
    for (const Expr& arg : expr.args) {
      const AudioFacts of_arg = facts_of(arg);
      if (expr.kind == Expr::Kind::call && keeps_audio(expr.name)) combine(facts, of_arg);
    }
    return facts;
  }

  [[nodiscard]] AudioFacts made_by(const GraphNode& node, std::size_t port,
                                   const AudioFacts& taken) const {
    if (!node.output_spec(port).audio || !all_sound(node.spec->options, node.options)) return {};
    AudioFacts facts = settled_by(node.spec->options, node.options);
    // Only a model that is tied to one rate is known to yield what it took.
    const GraphModel* model = called_model(node);
    if (node.spec->outputs_from != Outputs::of_method ||
        (model != nullptr && model->spec->audio_needs(model->options).rate > 0))
      facts.insert(taken.begin(), taken.end());
    return facts;
  }

  /// Keeps what holds whether or not the node is skipped.
  AudioFacts with_otherwise(const GraphNode& node, std::size_t port, AudioFacts facts) {
    const std::optional<Expr> otherwise =
        port < node.otherwise.size() ? node.otherwise[port] : std::nullopt;
    if (!otherwise) return node.pruned ? AudioFacts{} : facts;
    AudioFacts other = facts_of(*otherwise);
    if (node.pruned) return other;
    std::erase_if(facts, [&](const auto& fact) {
      return !other.contains(fact.first) || other[fact.first].number() != fact.second.number();
    });
    return facts;
  }

  void combine(AudioFacts& facts, const AudioFacts& more) {
    const auto ours = facts.find(AudioFact::rate);
    const auto theirs = more.find(AudioFact::rate);
    if (ours != facts.end() && theirs != more.end() &&
        ours->second.number() != theirs->second.number()) {
      const Literal& first = ours->second;
      const Literal& second = theirs->second;
      load_.report.error(
          newer(first.where, second.where),
          fmt::format("it combines audio at {} Hz ({}) with audio at {} Hz ({})", first.str(),
                      first.where.str(), second.str(), second.where.str()),
          "resample both to one sample rate");
    }
    facts.insert(more.begin(), more.end());
  }

  void check_needs(const GraphModel& model, const AudioFacts& given) {
    const AudioNeeds needs = model.spec->audio_needs(model.options);
    const bool rate_fits = check_equal(model, given, AudioFact::rate, needs.rate);
    check_equal(model, given, AudioFact::channels, needs.channels);
    if (rate_fits && given.contains(AudioFact::rate) && given.contains(AudioFact::seconds))
      check_length(model, needs, given.at(AudioFact::seconds), given.at(AudioFact::rate).number());
  }

  bool check_equal(const GraphModel& model, const AudioFacts& given, AudioFact fact,
                   std::int64_t needed) {
    if (needed == 0 || !given.contains(fact)) return true;
    const Literal& actual = given.at(fact);
    if (actual.number() == static_cast<double>(needed)) return true;
    const auto option = std::ranges::find(model.spec->options, fact, &OptionSpec::sets);
    const bool has_option = option != model.spec->options.end() && model.options.has(option->name);
    const Location declared = has_option ? model.options.literal(option->name).where : model.where;
    const bool is_rate = fact == AudioFact::rate;
    const std::string unit = is_rate ? " Hz" : "";
    std::string fix = fmt::format("{} the audio to {}{} ({})", is_rate ? "resample" : "mix", needed,
                                  unit, actual.where.str());
    if (has_option)
      fix += fmt::format(", or set model.{}.{} = {}", model.name, option->name, actual.str());
    load_.report.error(
        newer(actual.where, declared),
        fmt::format("the model '{}' takes a {} of {}{}, but gets {}{}", model.name,
                    is_rate ? "sample rate" : "channel count", needed, unit, actual.str(), unit),
        fix);
    return false;
  }

  void check_length(const GraphModel& model, const AudioNeeds& needs, const Literal& seconds,
                    double rate) {
    const std::int64_t samples = std::llround(seconds.number() * rate);
    const auto in_seconds = [&](std::int64_t count) {
      return fmt::format("{:.7g}", static_cast<double>(count) / rate);
    };
    const std::string crop =
        fmt::format("a crop of {:g} s is {} samples at {:g} Hz", seconds.number(), samples, rate);
    if (samples < needs.least_samples) {
      load_.report.error(
          seconds.where,
          fmt::format("{}, but the model '{}' needs at least {}", crop, model.name,
                      needs.least_samples),
          fmt::format("use a crop of {} s or more", in_seconds(needs.least_samples)));
    } else if (needs.hop > 0 && samples % needs.hop != 0) {
      const std::int64_t shorter = samples - (samples % needs.hop);
      load_.report.warning(
          seconds.where,
          fmt::format("{}, which is no multiple of the hop of {} samples, so the model '{}' pads "
                      "every crop",
                      crop, needs.hop, model.name),
          fmt::format("use {}{} s", shorter > 0 ? in_seconds(shorter) + " or " : "",
                      in_seconds(shorter + needs.hop)));
    }
  }

  /// Of two places that disagree, the likelier mistake: the command line, then the graph's own
  /// file, then what it builds on.
  [[nodiscard]] Location newer(const Location& first, const Location& second) const {
    const auto rank = [&](const Location& where) {
      if (on_command_line(where)) return 2;
      return where.source == load_.document.where.source ? 1 : 0;
    };
    return rank(second) > rank(first) ? second : first;
  }

  const GraphFlow& flow_;
  const LoadContext& load_;
  std::vector<std::vector<AudioFacts>> yields_;  ///< By node and output.
};

}  // namespace

void check_audio(const GraphFlow& flow, const LoadContext& load) {
  AudioChecker(flow, load).check();
}

}  // namespace flowrun
