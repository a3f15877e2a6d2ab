#include "nodes/audio/signal/audit.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/text.h"
#include "nodes/audio/signal/items.h"

namespace flowrun {
namespace {

std::string count_of_files(std::int64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "file" : "files");
}

std::string tally_text(const std::map<std::int64_t, std::int64_t>& tally, std::string_view unit) {
  std::vector<std::string> parts;
  parts.reserve(tally.size());
  for (const auto& [value, count] : tally) {
    parts.push_back(fmt::format("{}{} ({})", value, unit, count_of_files(count)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

AudioFacts measure_audio(const Value& audio, double silent_below_db) {
  constexpr float full_scale = 0.999F;
  constexpr int clipped_run = 3;
  const Tensor samples = valid_item(audio).to(at::kFloat).contiguous();
  const std::int64_t rate = audio.audio().rate;
  AudioFacts facts{.seconds = static_cast<double>(samples.size(1)) / static_cast<double>(rate),
                   .rate = rate,
                   .channels = samples.size(0)};
  float peak = 0;
  for (const Tensor& channel : samples.unbind(0)) {
    int run = 0;
    for (const float sample : std::span(channel.data_ptr<float>(), channel.numel())) {
      peak = std::max(peak, std::abs(sample));
      run = std::abs(sample) >= full_scale ? run + 1 : 0;
      facts.clipped = facts.clipped || run == clipped_run;
    }
  }
  facts.silent = peak < std::pow(10, silent_below_db / 20);
  return facts;
}

void Audit::Finding::add(const std::string& path) {
  constexpr std::int64_t named = 5;
  if (++count <= named) first_paths.push_back(printable(path));
}

std::string Audit::Finding::str() const {
  if (count == 0) return "0";
  return fmt::format("{} ({}{})", count, fmt::join(first_paths, ", "),
                     count > std::ssize(first_paths) ? ", ..." : "");
}

void Audit::add(const std::string& path, const AudioFacts& facts) {
  ++files_;
  seconds_ += facts.seconds;
  ++rates_[facts.rate];
  ++channels_[facts.channels];
  if (facts.clipped) clipped_.add(path);
  if (facts.silent) silent_.add(path);
}

std::vector<std::string> Audit::report(std::int64_t skipped) const {
  return {fmt::format("audio     {}, {:.3f} hours ({:.1f} s)", count_of_files(files_), hours(),
                      seconds_),
          "rates     " + tally_text(rates_, " Hz"),
          "channels  " + tally_text(channels_, ""),
          "clipped   " + clipped_.str(),
          "silent    " + silent_.str(),
          fmt::format("skipped   {}", skipped)};
}

}  // namespace flowrun
