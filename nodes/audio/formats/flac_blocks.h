#pragma once

#include <FLAC/stream_decoder.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "nodes/audio/formats/decoder.h"
#include "nodes/io/input_file.h"

namespace flowrun {

/// Decodes a FLAC file block by block.
class FlacBlocks {
 public:
  struct Block {
    std::int64_t number = 0;  ///< Of its first frame, as the block itself says.
    std::int64_t frames = 0;
    std::int64_t rate = 0;
    std::int64_t channels = 0;
    std::int64_t bits = 0;
    bool after_junk = false;  ///< Bytes that are no block lay before it.
    bool after_gap = false;   ///< Its number says that blocks are missing before it.
    std::vector<float> samples = {};
  };

  explicit FlacBlocks(FileCursor file);
  FlacBlocks(const FlacBlocks&) = delete;
  FlacBlocks& operator=(const FlacBlocks&) = delete;
  ~FlacBlocks() = default;

  /// What the header claims; without a rate if there is none.
  [[nodiscard]] const AudioFormat& header() const { return header_; }
  [[nodiscard]] const Block& block() const { return block_; }
  /// Of the next block.
  [[nodiscard]] std::int64_t offset() const;

  /// False at the end of the file.
  bool next();
  /// Goes to the first block from that offset on.
  bool next_from(std::int64_t offset);
  /// Goes by the blocks' numbers to the rest of the one that holds a frame.
  bool find(std::int64_t frame);

 private:
  void take_block(const FLAC__Frame& frame, const FLAC__int32* const* channels);
  void take_metadata(const FLAC__StreamMetadata& metadata);

  FileCursor file_;
  AudioFormat header_;
  Block block_;
  int written_ = 0;
  std::unique_ptr<FLAC__StreamDecoder, decltype(&FLAC__stream_decoder_delete)> decoder_;
};

}  // namespace flowrun
