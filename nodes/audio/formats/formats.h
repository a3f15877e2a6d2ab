#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "nodes/audio/formats/decoder.h"
#include "nodes/io/input_file.h"

// The decoders behind `open_audio`. Each gives null for a file that is not its kind.
namespace flowrun {

/// MP3, MP2 and MP1. libsndfile guesses their length, and stops reading at its guess.
std::unique_ptr<Decoder> open_with_mpg123(const FileCursor& file);

/// Ogg Vorbis and Opus. libsndfile believes the pages' positions, and reads one stream of a chain.
std::unique_ptr<Decoder> open_ogg(const FileCursor& file);

/// libsndfile believes the header and the blocks' numbers, and reads 24 bits at most.
std::unique_ptr<Decoder> open_flac(const FileCursor& file);

/// WAV, AIFF, CAF and more. A `flaw` is passed on unless the decoder finds its own.
std::unique_ptr<Decoder> open_with_sndfile(const FileCursor& file, const std::string& flaw = {});

/// Everything else, decoded whole by the `ffmpeg` program. Throws instead of giving null.
std::unique_ptr<Decoder> open_with_ffmpeg(const FileCursor& file);

/// Throws BadItem for a rate or a number of channels past the limits.
void check_format(const AudioFormat& format);

/// The flaw of a file that ends before it should.
std::string truncation_flaw(const AudioFormat& format);

/// Throws BadItem for a file that cannot be decoded at some frame.
[[noreturn]] void throw_damaged(const AudioFormat& format, std::int64_t frame);

/// Throws BadItem for files of different formats that were joined into one.
[[noreturn]] void throw_format_changes();

}  // namespace flowrun
