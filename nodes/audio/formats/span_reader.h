#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "nodes/audio/formats/audio_pipe.h"
#include "nodes/audio/formats/load.h"

// Any stretch of a recording at another rate. Resampling goes second by second, which makes the
// samples independent of how the recording is cut into stretches.
namespace flowrun {

/// Of files. Any thread may use it.
class SpanReader {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// The request has a rate and channels.
  explicit SpanReader(const AudioRequest& request);

  [[nodiscard]] std::int64_t rate() const { return request_.rate.value_or(0); }
  [[nodiscard]] std::int64_t length_of(const AudioFormat& format) const;
  /// [channels, end - begin], which is silent past the file's end.
  Tensor read(const std::string& path, std::int64_t begin, std::int64_t end, const Warn& warn);
  [[nodiscard]] Tensor second_of(Decoder& file, std::int64_t second, const Warn& warn) const;

 private:
  struct Second {
    std::string path;
    std::int64_t number = 0;
    Tensor samples;
  };

  Tensor recall(const std::string& path, std::int64_t second);

  AudioRequest request_;
  std::mutex mutex_;
  std::deque<Second> recent_;  ///< Short stretches would otherwise decode each many times.
};

/// Of the standard input, in order, with the same samples.
class PipeSpans {
 public:
  explicit PipeSpans(const AudioRequest& request) : request_(request), seconds_(request) {}

  /// Fewer samples only at the end.
  Tensor next(std::int64_t samples, const SpanReader::Warn& warn);
  [[nodiscard]] std::int64_t source_rate() const { return pipe_.format().rate; }

 private:
  [[nodiscard]] Tensor more(std::int64_t samples, const SpanReader::Warn& warn);

  AudioRequest request_;
  SpanReader seconds_;
  AudioPipe pipe_;
  std::int64_t lead_seconds_ = 0;  ///< What the pipe holds only as context.
  Tensor ready_;
};

}  // namespace flowrun
