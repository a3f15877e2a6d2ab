#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

#include "core/read/table.h"
#include "core/text.h"
#include "nodes/audio/formats/decoded_cache.h"
#include "nodes/audio/load_options.h"
#include "nodes/audio/signal/items.h"
#include "nodes/sources/files.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// A single recording has no side to hold out, and then serves both.
Collection collection_to_draw_from(const NodeSetup& setup) {
  CollectionRequest request = files_request(setup.node);
  Collection files(request);
  if (files.size() > 0) return files;
  setup.reporter.warn(fmt::format(
      "{}.{} has too few recordings to hold any out, so it draws from those of training",
      setup.flow.name, setup.node.name));
  request.split = CollectionRequest::Split::all;
  return Collection(request);
}

class DrawAudioNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec{.type = "draw_audio",
                  .help =
                      "Gives each item a recording from a second collection, such as noise or room "
                      "responses. A bad file is named, and another is drawn.",
                  .inputs = {audio_port({.name = "like",
                                         .help = "The result gets the length, rate and channels of "
                                                 "this audio, unless an option says otherwise",
                                         .optional = true})},
                  .outputs = per_item({audio_port({"audio", "[channels, samples]"}),
                                       {"name", "The file's path within the collection"}}),
                  .options = files_spec().options,
                  .placement = Placement::data,
                  .check = files_spec().check,
                  .reads_files = true};
    std::erase_if(spec.options, [](const OptionSpec& option) {
      return holds(
          {"shuffle", "aliases", "from_name", "paths", "distinct", "each", "max_bad_share"},
          option.name);
    });
    for (OptionSpec& option : audio_request_options()) {
      if (option.name == "short") {
        option.default_value = "loop";
        option.choices = {"loop", "pad", "keep", "skip"};
      }
      spec.options.push_back(std::move(option));
    }
    return spec;
  }

  explicit DrawAudioNode(const NodeSetup& setup)
      : files_(collection_to_draw_from(setup)),
        order_(setup.random.at("order")),
        request_(read_audio_request(setup.options)),
        cache_(cache_bytes(setup.options)),
        loops_(setup.options.text("short") == "loop") {
    for (const std::string& warning : files_.warnings()) setup.reporter.warn(warning);
  }

  [[nodiscard]] std::map<std::string, std::string> sources() const override {
    std::string listing;
    std::int64_t file = 0;
    for (const Source::Content& content : files_.contents())
      listing += fmt::format("{} {} {}\n", files_.name(file++), content.size, content.digest);
    return {{"path", listing}};
  }

  /// Items go through the whole collection before they repeat a file.
  void run(Call& call) override {
    constexpr int tries = 64;
    const Item& item = call.item();
    const std::int64_t slots = files_.slots();
    std::string flaw;
    for (int tried = 0; tried < tries; ++tried) {
      const std::int64_t slot =
          tried + item.attempt == 0 ? item.index % slots : call.random().below(slots);
      const std::int64_t file = files_.shuffled(order_, item.index / slots, slot);
      try {
        call.out("audio", load(file, call));
        call.out("name", files_.name(file));
        return;
      } catch (const BadItem& bad) {
        flaw = fmt::format("'{}': {}", printable(files_.path(file)), bad.what());
        if (first_to_meet(file, item.index)) call.warn("draws leave out " + flaw);
      } catch (const IoError& error) {
        throw IoError(fmt::format("'{}': {}", printable(files_.path(file)), error.what()));
      }
    }
    throw InputError(fmt::format("{} draws in a row gave bad files, such as {}", tries, flaw));
  }

 private:
  /// So that a bad file is named once. The same item may come again, as after the rehearsal.
  bool first_to_meet(std::int64_t bad_file, std::int64_t item) {
    const std::scoped_lock lock(mutex_);
    return met_by_.try_emplace(bad_file, item).first->second == item;
  }

  Value load(std::int64_t file, Call& call) {
    AudioRequest request = request_;
    if (const Value& like = call.in("like"); !like.absent()) {
      const std::int64_t rate = like.audio().rate;
      request.seconds = request.seconds.value_or(static_cast<double>(like.tensor().size(-1)) /
                                                 static_cast<double>(rate));
      request.rate = request.rate.value_or(rate);
      request.channels = request.channels.value_or(like.tensor().size(-2));
    }
    files_.check_exists(file);
    const std::unique_ptr<Decoder> decoder = cache_.open(files_.path(file));
    Value audio = load_audio(*decoder, request, call.random()).audio;
    const Tensor valid = valid_item(audio);
    const bool is_whole = !request.seconds || valid.size(1) < audio.tensor().size(1);
    if (is_whole && !valid.any().item<bool>()) throw BadItem("it is silent");
    if (!loops_ || !audio.padded()) return audio;
    const std::int64_t start =
        request.crop == AudioRequest::Crop::random ? call.random().below(valid.size(1)) : 0;
    const std::int64_t length = audio.tensor().size(1);
    return padded_item(looped(valid.roll(-start, 1), length), length, audio.audio());
  }

  Collection files_;
  Random order_;
  AudioRequest request_;
  DecodedCache cache_;
  bool loops_;
  std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> met_by_;
};

const Register<DrawAudioNode> draw_audio_type;

}  // namespace
}  // namespace flowrun
