#pragma once

#include <memory>
#include <string>

#include "nodes/codes/layout.h"
#include "nodes/io/input_file.h"
#include "nodes/output/output_file.h"

// Files of codes; docs/codec.md has the formats. Neither side holds a whole file in memory.
namespace flowrun {

/// Takes the frames in their order.
class CodeWriter {
 public:
  virtual ~CodeWriter() = default;

  /// Comes before the segment's codes.
  virtual void write_scale(std::int64_t segment, float scale) = 0;
  /// `codes` is int64 [codebooks, span.count] on the CPU.
  virtual void write_codes(const FrameSpan& span, const Tensor& codes) = 0;
  /// For a writer whose layout has no length: comes before the last frames, which may be none.
  virtual void learn_length(std::int64_t /*length*/) {}
};

/// Opening and reading throw BadItem with the reason, for a file that is damaged or does not fit
/// the model.
class CodeReader {
 public:
  virtual ~CodeReader() = default;

  [[nodiscard]] virtual const CodeLayout& layout() const = 0;
  /// Nothing if the file has no scales.
  virtual std::optional<float> scale(std::int64_t segment) = 0;
  /// int64 [codebooks, span.count]
  virtual Tensor codes(const FrameSpan& span) = 0;
};

/// `format` is "ecdc", "npy" or "safetensors".
std::unique_ptr<CodeWriter> write_code_file(OutputFile& file, const std::string& format,
                                            const CodeLayout& layout);
/// Goes by the content, whatever the name.
std::unique_ptr<CodeReader> open_code_file(const std::string& path, const CodecFacts& model);

/// The layout that a file states, if the model can have made it.
CodeLayout checked_layout(const CodecFacts& model, std::int64_t length, std::int64_t codebooks);

}  // namespace flowrun
