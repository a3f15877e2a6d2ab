#pragma once

#include <sndfile.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "nodes/audio/formats/load.h"

namespace flowrun::test {

/// [channels, samples]: a different blend of gliding tones in each channel, all below 3 kHz.
Tensor test_tones(std::int64_t channels, std::int64_t samples, std::int64_t rate);

/// Writes [channels, samples], and the folders above the file; returns its path.
std::string write_sound(const std::filesystem::path& file, const Tensor& samples, std::int64_t rate,
                        int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT);

/// Runs `ffmpeg -i input options... output`; false if it is not installed.
bool convert_with_ffmpeg(const std::string& input, const std::vector<std::string>& options,
                         const std::string& output);

LoadedAudio load_sound(const std::string& path, const AudioRequest& request = {},
                       std::uint64_t seed = 0);

/// The reason for which loading throws BadItem; empty if it does not.
std::string skip_reason(const std::string& path, const AudioRequest& request = {});

double snr_db(const Tensor& signal, const Tensor& reference);
double max_difference(const Tensor& one, const Tensor& other);

}  // namespace flowrun::test
