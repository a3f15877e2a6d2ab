#pragma once

#include "nodes/codes/code_file.h"
#include "nodes/codes/packed_codes.h"

// What follows an .ecdc header that cannot know the length. Each frame is a record of whole bytes,
// so that it can be sent at once. docs/live.md has the form.
namespace flowrun {

/// A scale or a segment's end would need the length.
inline bool takes_live_form(const CodecFacts& model) { return !model.normalize && !model.segments; }

/// For a pipe.
std::unique_ptr<CodeWriter> write_live_codes(OutputFile& file, const CodeLayout& layout);

/// For a whole stream in a file of `size` bytes, whose records begin at `start`.
std::unique_ptr<CodeReader> open_saved_live_codes(ReadBytes read, CodeLayout layout,
                                                  std::int64_t start, std::int64_t size);

struct LiveFrames {
  Tensor codes;             ///< [codebooks, frames]; there may be none at the end.
  std::int64_t length = 0;  ///< Of the whole audio, once the stream has ended.
};

/// Waits for up to `count` frames, after `first` earlier ones.
LiveFrames read_live_codes(const ReadBytes& read, const CodeLayout& layout, std::int64_t start,
                           std::int64_t first, std::int64_t count);

}  // namespace flowrun
