#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace flowrun {

struct Markdown {
  std::string text;
};

struct SoundClip {
  std::string wav;
  std::int64_t rate = 0;
  std::int64_t channels = 0;
  std::int64_t frames = 0;
  std::string source = {};  ///< The name of the item that it belongs to, if there is one.
};

struct Picture {
  std::string png;
  std::int64_t width = 0;
  std::int64_t height = 0;
};

struct Histogram {
  double min = 0;
  double max = 0;
  double sum = 0;
  double squares = 0;
  std::vector<double> edges = {};  ///< Evenly spaced; one more than `counts`.
  std::vector<double> counts = {};
};

/// One thing that a run shows of one step.
struct Summary {
  using Content = std::variant<double, Markdown, SoundClip, Picture, Histogram>;

  /// "valid/listen/0/original". The report groups those that differ only after the last slash, and
  /// sets the picture "<a clip's tag>/spectrogram" above that clip's player.
  std::string tag;
  std::int64_t step = 0;
  Content content;
};

}  // namespace flowrun
