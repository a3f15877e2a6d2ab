#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <unordered_map>

#include "core/text.h"
#include "nodes/audio/decode/decoder.h"
#include "nodes/audio/generated.h"
#include "nodes/audio/timeline.h"
#include "nodes/data/files.h"
#include "nodes/data/names.h"
#include "nodes/data/shards.h"
#include "runtime/registry.h"
#include "runtime/session.h"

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
  [[nodiscard]] std::int64_t left_out() const { return left_out_; }
  [[nodiscard]] const std::string& example() const { return example_; }

 private:
  static double measure(const std::string& path) {
    if (std::error_code error; !path.starts_with(builtin_prefix) && !is_shard_member(path) &&
                               !std::filesystem::exists(path, error) && !error)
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

class AudioChunksNode : public Source {
 public:
  static NodeSpec spec() {
    NodeSpec spec = files_spec();
    spec.type = "audio_chunks";
    spec.help =
        "Lays audio files end to end and yields one chunk for each item, for `load_audio` to read. "
        "Also yields `unique_name` and a file's fields, as `files` does.";
    spec.outputs.push_back({"start", "In seconds, within the file"});
    spec.outputs.push_back({"duration", "The whole file's, in seconds"});
    std::erase_if(spec.options, [](const OptionSpec& option) { return option.name == "each"; });
    spec.options.insert(spec.options.begin() + 1,
                        {{"seconds",
                          OptionKind::number,
                          "A chunk's length; shorter files are left out",
                          {},
                          between(1e-3, 86'400)},
                         {"max_seconds", OptionKind::number,
                          "Files of this length or more are left out", 300, above(0)},
                         {"shift", OptionKind::flag,
                          "Moves each chunk at random, by up to half its length", true}});
    return spec;
  }

  explicit AudioChunksNode(const NodeSetup& setup)
      : request_(request_of(setup)),
        files_(request_),
        timeline_(sort_files(), setup.options.number("seconds")),
        order_(setup.random.at("order")),
        options_(&setup.options) {
    for (const std::string& warning : files_.warnings()) setup.session.warn(warning);
    if (durations_.left_out() == 0) return;
    const std::string message = fmt::format(
        "{} left out for being shorter than a chunk of {:g} s or reaching max_seconds = {:g}; {}",
        durations_.left_out() == 1 ? "1 file is"
                                   : fmt::format("{} files are", durations_.left_out()),
        options_->number("seconds"), options_->number("max_seconds"), durations_.example());
    if (files_.size() == 0) throw InputError((durations_.left_out() == 1 ? "" : "all ") + message);
    setup.session.warn(message);
  }

  [[nodiscard]] std::int64_t size() const override {
    return timeline_.chunks() + std::ssize(unreadable_);
  }

  [[nodiscard]] std::int64_t files() const override { return files_.size(); }
  [[nodiscard]] double bad_share_limit() const override {
    return options_->number("max_bad_share");
  }

  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t file = 0; file < files_.size(); ++file)
      visit(files_.name(file),
            fmt::format("{} {}", files_.stamp(file), durations_.of(files_.path(file))));
  }

  void run(Call& call) override {
    const Item& item = call.item();
    std::int64_t chunk =
        item.attempt > 0 || item.slot >= size() ? call.random().below(size()) : item.slot;
    if (options_->flag("shuffle")) chunk = order_.at(item.epoch).shuffled(chunk, size());
    if (chunk >= timeline_.chunks()) report(unreadable_[chunk - timeline_.chunks()], call);
    const auto [place, start] = timeline_.place_of(chunk, draw_shift(call.random()));
    const std::int64_t file = readable_[place];
    yield_file(files_, request_, file, call);
    call.out("start", start);
    call.out("duration", durations_.of(item.source));
    if (!request_.unique_names) return;
    const std::string name = files_.unique_name(file);
    const std::string_view stem = without_extension(name);
    call.out("unique_name", fmt::format("{}-{:06}{}", stem, chunk, name.substr(stem.size())));
  }

 private:
  CollectionRequest request_of(const NodeSetup& setup) {
    CollectionRequest request = files_request(setup.node);
    if (std::ranges::any_of(request.parts,
                            [](const auto& part) { return part.weight.has_value(); }))
      throw InputError(
          "it takes no weights, since each file counts by its length; list a part twice instead");
    request.admit = [this, options = &setup.options](const std::vector<std::string>& paths) {
      return durations_.admit(paths, options->number("seconds"), options->number("max_seconds"));
    };
    return request;
  }

  /// Returns the readable files' durations.
  std::vector<double> sort_files() {
    std::vector<double> seconds;
    for (std::int64_t file = 0; file < files_.size(); ++file) {
      const double duration = durations_.of(files_.path(file));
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
    call.item().source = files_.path(file);
    files_.check_exists(file);
    open_audio(call.item().source);
    throw BadItem("it could not be read when the run started");
  }

  Durations durations_;
  std::vector<std::int64_t> readable_;
  std::vector<std::int64_t> unreadable_;
  CollectionRequest request_;
  Collection files_;
  Timeline timeline_;
  Random order_;
  const Options* options_;
};

const Register<AudioChunksNode> audio_chunks_type;

}  // namespace
}  // namespace flowrun
