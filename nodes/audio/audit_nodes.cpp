#include <fmt/format.h>

#include "nodes/audio/signal/audit.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<PortSpec> audio_fact_ports() {
  return {{.name = "seconds", .help = "The length without padding"},
          {.name = "rate", .help = "The sample rate, in Hz"},
          {.name = "channels", .help = "The number of channels"},
          {.name = "clipped", .help = "Whether three samples in a row are at full scale"},
          {.name = "silent", .help = "Whether no sample reaches the threshold of silence"}};
}

class MeasureAudioNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "measure_audio",
            .help = "Tells an item's length and format, and whether it is clipped or silent.",
            .inputs = {audio_port({.name = "audio", .help = "One item"})},
            .outputs = per_item(audio_fact_ports()),
            .options = {{.name = "silent_below_db",
                         .kind = OptionKind::number,
                         .help = "The peak level under which an item counts as silent",
                         .default_value = -60.0,
                         .range = between(-200, 0)}},
            .placement = Placement::data};
  }

  explicit MeasureAudioNode(const NodeSetup& setup)
      : silent_below_db_(setup.options.number("silent_below_db")) {}

  void run(Call& call) override {
    const AudioFacts facts = measure_audio(call.in("audio"), silent_below_db_);
    call.out("seconds", facts.seconds);
    call.out("rate", facts.rate);
    call.out("channels", facts.channels);
    call.out("clipped", facts.clipped);
    call.out("silent", facts.silent);
  }

 private:
  double silent_below_db_;
};

class AuditNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "audit",
        .help = "Sums up batches of what `measure_audio` tells, and prints that at the end.",
        .inputs = audio_fact_ports(),
        .outputs = replicated({{.name = "files", .help = "The number of usable items"},
                               {.name = "hours", .help = "The total length of the usable items"},
                               {.name = "clipped", .help = "How many are clipped"},
                               {.name = "silent", .help = "How many are silent"},
                               {.name = "skipped", .help = "The number of unusable files"}}),
        .placement = Placement::step,
        .role = Role::reduce,
        .effects = {Effect::writes, Effect::observes}};
  }

  explicit AuditNode(const NodeSetup& setup) : reporter_(&setup.reporter) {}

  void start(Call& /*call*/) override { audit_ = {}; }

  void run(Call& call) override {
    const std::vector<std::string>& paths = call.sources();
    for (std::int64_t item = 0; item < std::ssize(paths); ++item) {
      const auto fact = [&](std::string_view port) { return Value(call.in(port).tensor()[item]); };
      audit_.add(paths[item], {.seconds = fact("seconds").number(),
                               .rate = fact("rate").integer(),
                               .channels = fact("channels").integer(),
                               .clipped = fact("clipped").truth(),
                               .silent = fact("silent").truth()});
    }
  }

  void finish(Call& call) override {
    const std::int64_t skipped = call.skipped_items();
    for (const std::string& line : audit_.report(skipped)) reporter_->say(line);
    call.out("files", audit_.files());
    call.out("hours", audit_.hours());
    call.out("clipped", audit_.clipped());
    call.out("silent", audit_.silent());
    call.out("skipped", skipped);
  }

 private:
  Reporter* reporter_;
  Audit audit_;
};

const Register<MeasureAudioNode> measure_audio_type;
const Register<AuditNode> audit_type;

}  // namespace
}  // namespace flowrun
