#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "nodes/audio/formats/decoded_cache.h"
#include "nodes/audio/load_options.h"
#include "nodes/audio/signal/items.h"
#include "nodes/io/item_file.h"
#include "nodes/io/names.h"
#include "nodes/io/segment.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LoadPairNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec{
        .type = "load_pair",
        .help =
            "Decodes two recordings of the same event, such as clean and noisy speech, and crops "
            "them at the same place.",
        .inputs = {{"path", "The first file"},
                   {"other",
                    "The second file; with `folder`, a relative name whose extension may differ"}},
        .outputs = per_item(
            {audio_port({"audio", "[channels, samples] of the first"}),
             audio_port({"other", "The second, with the first's rate, channels and length"})}),
        .options = audio_request_options(),
        .placement = Placement::data,
        .reads_files = true};
    std::erase_if(spec.options,
                  [](const OptionSpec& option) { return option.name == "redraw_below_db"; });
    spec.options.push_back(ItemFile::folder_option());
    spec.options.push_back({"tolerance", OptionKind::number,
                            "A pair is bad if its lengths differ by more seconds than this", 0.02,
                            at_least(0)});
    return spec;
  }

  explicit LoadPairNode(const NodeSetup& setup)
      : request_(read_audio_request(setup.options)),
        cache_(cache_bytes(setup.options)),
        file_of_(setup, audio_extensions()),
        tolerance_(setup.options.number("tolerance")) {}

  void run(Call& call) override {
    const std::string path = call.in("path").text();
    // A manifest's row may stand for a part of both recordings.
    const std::string mark = path.substr(split_segment_path(path).file.size());
    const std::array paths = {path, file_of_(call.in("other").text()) + mark};
    std::array<std::unique_ptr<Decoder>, 2> files;
    for (std::size_t side = 0; side < 2; ++side)
      read_for_item(call, paths[side],
                    [&](const std::string& one) { files[side] = cache_.open(one); });
    const AudioRequest request = request_for(files[0]->format(), files[1]->format(), call.random());
    std::array<Value, 2> audio;
    for (std::size_t side = 0; side < 2; ++side) {
      read_for_item(call, paths[side], [&](const std::string& one) {
        LoadedAudio loaded = load_audio(*files[side], request, call.random());
        for (const std::string& warning : loaded.warnings)
          call.warn(about_file(call, one, warning));
        audio[side] = std::move(loaded.audio);
      });
    }
    const std::int64_t valid =
        std::min(valid_lengths(audio[0]).front(), valid_lengths(audio[1]).front());
    const std::int64_t length = std::min(audio[0].tensor().size(1), audio[1].tensor().size(1));
    call.out("audio", padded_item(audio[0].tensor().slice(1, 0, valid), length, audio[0].audio()));
    call.out("other", padded_item(audio[1].tensor().slice(1, 0, valid), length, audio[0].audio()));
  }

 private:
  AudioRequest request_for(const AudioFormat& first, const AudioFormat& second,
                           Random& random) const {
    const auto duration = [](const AudioFormat& format) {
      return static_cast<double>(format.frames) / static_cast<double>(format.rate);
    };
    if (std::abs(duration(first) - duration(second)) > tolerance_) {
      throw BadItem(fmt::format("it lasts {:.3f} s, but the other of its pair {:.3f} s",
                                duration(first), duration(second)));
    }
    AudioRequest request = request_;
    request.rate = request.rate.value_or(first.rate);
    request.channels = request.channels.value_or(first.channels);
    if (!request.seconds) return request;
    // Only at these moments do both files have a sample.
    const auto moments_a_second = static_cast<double>(std::gcd(first.rate, second.rate));
    const double spare =
        std::max(0.0, std::min(duration(first), duration(second)) - *request.seconds);
    const auto last = static_cast<std::int64_t>(spare * moments_a_second);
    std::int64_t start = request.crop == AudioRequest::Crop::center ? last / 2 : 0;
    if (request.crop == AudioRequest::Crop::random) start = random.below(last + 1);
    request.start_seconds = static_cast<double>(start) / moments_a_second;
    return request;
  }

  AudioRequest request_;
  DecodedCache cache_;
  ItemFile file_of_;
  double tolerance_;
};

const Register<LoadPairNode> load_pair_type;

}  // namespace
}  // namespace flowrun
