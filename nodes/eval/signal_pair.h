#pragma once

#include <functional>
#include <memory>

#include "nodes/io/input_file.h"
#include "runtime/value.h"

namespace flowrun {

/// An original and a reconstruction of any length, which metrics read a stretch at a time.
struct SignalPair {
  /// For two tensors [channels, samples].
  static SignalPair of(const Tensor& real, const Tensor& fake, std::int64_t rate);

  /// float32 [2, channels, end - begin] on the CPU, with zeros outside the signals.
  [[nodiscard]] Tensor read(std::int64_t begin, std::int64_t end) const;
  /// The means of the channels at another rate.
  [[nodiscard]] SignalPair mono_at(std::int64_t new_rate) const;
  /// Calls `visit(begin, end)` for stretches of at most `most` samples that cover `length`.
  void for_each_stretch(std::int64_t most,
                        const std::function<void(std::int64_t, std::int64_t)>& visit) const;

  std::int64_t rate = 0;
  std::int64_t length = 0;
  std::function<Tensor(std::int64_t begin, std::int64_t end)> read_inside;
};

/// Audio that is gathered piece by piece in a temporary file.
class SpooledAudio {
 public:
  SpooledAudio();

  /// [channels, samples]
  void append(const Tensor& samples);
  [[nodiscard]] Tensor read(std::int64_t begin, std::int64_t end) const;
  [[nodiscard]] std::int64_t length() const { return length_; }

 private:
  std::shared_ptr<const InputFile> file_;
  std::int64_t channels_ = 1;
  std::int64_t length_ = 0;
};

}  // namespace flowrun
