#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "core/text.h"
#include "nodes/audio/formats/decoder.h"
#include "nodes/audio/formats/generated.h"
#include "nodes/audio/signal/timeline.h"
#include "nodes/io/names.h"
#include "nodes/io/recording.h"
#include "nodes/io/segment.h"
#include "nodes/io/shards.h"
#include "nodes/sources/collection_source.h"
#include "nodes/sources/files.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// Opens each file once, to learn its length.
class Durations {
 public:
  static constexpr double unreadable = -1;

  /// A file that cannot be read is admitted, so that it is named as a bad file in its turn.
  std::vector<bool> admit(const std::vector<std::string>& paths, double least, double below) {
    std::vector<double> seconds(paths.size());
    tbb::parallel_for(std::size_t{0}, paths.size(),
                      [&](std::size_t i) { seconds[i] = measure(paths[i]); });
    std::vector<bool> admitted;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      admitted.push_back(seconds[i] == unreadable || (seconds[i] >= least && seconds[i] < below));
      if (admitted.back()) {
        by_path_[paths[i]] = seconds[i];
      } else if (left_out_++ == 0) {
        example_ = fmt::format("{} has {:.4g} s", printable(paths[i]), seconds[i]);
      }
    }
    return admitted;
  }

  [[nodiscard]] double of(const std::string& path) const { return by_path_.at(path); }
  [[nodiscard]] bool admitted_any() const { return !by_path_.empty(); }
  [[nodiscard]] std::int64_t left_out() const { return left_out_; }
  [[nodiscard]] const std::string& example() const { return example_; }

 private:
  static double measure(const std::string& path) {
    if (std::error_code error; !path.starts_with(builtin_prefix) && !is_shard_member(path) &&
                               !std::filesystem::exists(split_segment_path(path).file, error) &&
                               !error)
      return unreadable;
    try {
      const AudioFormat format = open_audio(path)->format();
      return static_cast<double>(format.frames) / static_cast<double>(format.rate);
    } catch (const BadItem&) {
      return unreadable;
    } catch (const IoError& error) {
      throw IoError(printable(path) + ": " + error.what());
    }
  }

  std::unordered_map<std::string, double> by_path_;
  std::int64_t left_out_ = 0;
  std::string example_;
};

class AudioChunksNode : public CollectionSource {
 public:
  static NodeSpec spec() {
    NodeSpec spec = files_spec();
    spec.type = "audio_chunks";
    spec.help =
        "Lays audio files end to end and yields one chunk for each item, for `load_audio` to read. "
        "Also yields `unique_name` and a file's fields, as `files` does.";
    spec.outputs.push_back(
        spread_as(Spread::items, {"start", "The chunk starts this many seconds into the file"}));
    spec.outputs.push_back(
        spread_as(Spread::items, {"duration", "The whole file lasts this many seconds"}));
    std::erase_if(spec.options, [](const OptionSpec& option) {
      return option.name == "each" || option.name == "distinct" || option.name == "item_seconds";
    });
    spec.options.insert(spec.options.begin() + 1,
                        {{"seconds",
                          OptionKind::number,
                          "A chunk's length; shorter files are left out",
                          {},
                          between(1e-3, 86'400)},
                         {.name = "max_seconds",
                          .kind = OptionKind::number,
                          .help = "Files of this length or more are left out",
                          .range = above(0),
                          .optional = true},
                         {"shift", OptionKind::flag,
                          "Moves each chunk at random, by up to half its length", true}});
    return spec;
  }

  explicit AudioChunksNode(const NodeSetup& setup)
      : AudioChunksNode(setup, std::make_shared<Durations>()) {}

  [[nodiscard]] std::int64_t size() const override {
    return timeline_.chunks() + std::ssize(unreadable_);
  }

  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t file = 0; file < collection().size(); ++file)
      visit(collection().name(file), fmt::format("{} {}", collection().stamp(file),
                                                 durations_->of(collection().path(file))));
  }

  void run(Call& call) override {
    const Item& item = call.item();
    std::int64_t chunk =
        item.attempt > 0 || item.slot >= size() ? call.random().below(size()) : item.slot;
    if (options_->flag("shuffle")) chunk = order_.at(item.epoch).shuffled(chunk, size());
    if (chunk >= timeline_.chunks()) report(unreadable_[chunk - timeline_.chunks()], call);
    const auto [place, start] = timeline_.place_of(chunk, draw_shift(call.random()));
    const std::int64_t file = readable_[place];
    yield_file(file, call);
    call.out("start", start);
    call.out("duration", durations_->of(item.source));
    if (!has_unique_names()) return;
    call.out("unique_name", name_of_chunk(collection().unique_name(file), chunk));
  }

 private:
  AudioChunksNode(const NodeSetup& setup, std::shared_ptr<Durations> durations)
      : CollectionSource(setup, request_of(setup, durations)),
        durations_(std::move(durations)),
        timeline_(sort_files(), setup.options.number("seconds")),
        order_(setup.random.at("order")),
        options_(&setup.options) {
    const std::int64_t left_out = durations_->left_out();
    if (left_out == 0) return;
    const std::string message = fmt::format(
        "{} left out for being shorter than a chunk of {:g} s{}; {}",
        left_out == 1 ? "1 file is" : fmt::format("{} files are", left_out),
        options_->number("seconds"),
        options_->has("max_seconds")
            ? fmt::format(" or reaching max_seconds = {:g}", options_->number("max_seconds"))
            : "",
        durations_->example());
    if (!durations_->admitted_any()) throw InputError((left_out == 1 ? "" : "all ") + message);
    setup.reporter.warn(message);
  }

  static CollectionRequest request_of(const NodeSetup& setup,
                                      const std::shared_ptr<Durations>& durations) {
    CollectionRequest request = files_request(setup.node);
    if (std::ranges::any_of(request.parts,
                            [](const auto& part) { return part.weight.has_value(); }))
      throw InputError(
          "it takes no weights, since each file counts by its length; list a part twice instead");
    const Options& options = setup.options;
    request.admit = [durations, least = options.number("seconds"),
                     below = options.has("max_seconds") ? options.number("max_seconds") : INFINITY](
                        const std::vector<std::string>& paths) {
      return durations->admit(paths, least, below);
    };
    return request;
  }

  /// Returns the readable files' durations.
  std::vector<double> sort_files() {
    std::vector<double> seconds;
    for (std::int64_t file = 0; file < collection().size(); ++file) {
      const double duration = durations_->of(collection().path(file));
      (duration == Durations::unreadable ? unreadable_ : readable_).push_back(file);
      if (duration != Durations::unreadable) seconds.push_back(duration);
    }
    return seconds;
  }

  [[nodiscard]] double draw_shift(Random& random) const {
    const double reach = timeline_.reach();
    if (!options_->flag("shift")) return 0;
    if (reach < 1) return random.uniform(-reach, reach);
    return static_cast<double>(random.below((2 * std::llround(reach)) + 1)) - reach;
  }

  [[noreturn]] void report(std::int64_t file, const Call& call) const {
    call.item().source = collection().path(file);
    collection().check_exists(file);
    open_audio(call.item().source);
    throw BadItem("it could not be read when the run started");
  }

  std::shared_ptr<Durations> durations_;
  std::vector<std::int64_t> readable_;
  std::vector<std::int64_t> unreadable_;
  Timeline timeline_;
  Random order_;
  const Options* options_;
};

const Register<AudioChunksNode> audio_chunks_type;

}  // namespace
}  // namespace flowrun
