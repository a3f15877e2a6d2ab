#pragma once

#include <cstdint>
#include <span>

// A layout is WAV's channel mask: a bit for each loudspeaker, and the channels in the order of the
// bits. 0 stands for separate tracks.
namespace flowrun {

constexpr int speaker_count = 18;

/// The tag in which a FLAC file has any layout but the usual one.
constexpr const char* flac_speakers_tag = "WAVEFORMATEXTENSIBLE_CHANNEL_MASK";

/// What FLAC, Vorbis and Opus mean by a number of channels.
std::uint32_t usual_speakers(std::int64_t channels);

/// `speakers` if it tells something about that many channels, and else 0.
std::uint32_t fitting_speakers(std::uint32_t speakers, std::int64_t channels);

/// Reorders interleaved frames. `places` has the stored channel for each of the result's, or is
/// empty if they are in order.
void reorder_channels(std::span<float> frames, std::span<const int> places);

}  // namespace flowrun
