#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <vector>

#include "core/subprocess.h"
#include "nodes/audio/formats/decoded_file.h"
#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/mp4_length.h"
#include "nodes/audio/formats/segment_decoder.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// Formats that hold their own audio. Playlists and the like would open other files or addresses.
constexpr const char* ffmpeg_formats =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,loas,matroska,mlp,mov,mp3,mpc,"
    "mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,tak,truehd,tta,voc,w64,wav,wv,xwma";

/// FFmpeg gets open files and never sees a name, so no name can pass for an option or an address.
ProgramResult run_ffmpeg(const InputFile& input, const InputFile& output) {
  try {
    // clang-format off
    return run_filter({
        "ffmpeg", "-nostdin", "-loglevel", "error", "-threads", "1", "-guess_layout_max", "2",
        "-protocol_whitelist", "file", "-format_whitelist", ffmpeg_formats, "-i", "file:/dev/stdin",
        "-map", "0:a:0", "-map_metadata", "-1", "-codec:a", "pcm_f32le", "-f", "wav",
        "-fs", std::to_string(max_decoded_bytes), "pipe:1"}, input.descriptor(), output.descriptor());
    // clang-format on
  } catch (const NotInstalled&) {
    throw BadItem(
        "not audio, or a format such as M4A/AAC that needs FFmpeg: install ffmpeg to read those");
  } catch (const std::runtime_error& error) {
    throw IoError(fmt::format("cannot start FFmpeg: {}", error.what()));
  }
}

/// Throws IoError if the machine is to blame for how FFmpeg ended, and not the file.
void check_ffmpeg_could_work(const ProgramResult& result, FileCursor input) {
  // FFmpeg has this status both for a signal that it caught and for some damaged files.
  constexpr int signal_or_damage = 255;
  constexpr int cannot_load = 127;
  const auto says = [&](const std::string& words) {
    return result.errors.find(words) != std::string::npos;
  };
  if (result.signal != 0 && result.signal != SIGSEGV && result.signal != SIGABRT)
    throw IoError(fmt::format("FFmpeg was stopped by signal {}", result.signal));
  if (result.exit_status == signal_or_damage && (result.errors.empty() || says("Immediate exit")))
    throw IoError("FFmpeg was stopped by a signal");
  if (result.exit_status == cannot_load) throw IoError("the program ffmpeg does not start");
  for (const int error : {ENOSPC, EDQUOT, ESTALE}) {
    if (says(std::generic_category().message(error)))
      throw_io_error("FFmpeg cannot decode it into the temporary folder", error);
  }
  if (!says(std::generic_category().message(EIO))) return;
  // It also says that of a file that ends early. Reading the file tells the two apart.
  constexpr std::int64_t piece = 1 << 20;
  for (std::int64_t done = 0; done < input.size(); done += piece) input.bytes_at(done, piece);
}

/// The first message, without the name and the memory address that FFmpeg puts in front.
std::string first_complaint(std::string messages) {
  messages.erase(std::min(messages.find('\n'), messages.size()));
  for (const std::string_view prefix_end : {"] ", "/dev/stdin: "}) {
    if (const auto found = messages.rfind(prefix_end); found != std::string::npos) {
      messages.erase(0, found + prefix_end.size());
    }
  }
  const bool no_audio = messages.find("whitelist") != std::string::npos ||
                        messages.find("matches no streams") != std::string::npos;
  return no_audio ? "no audio stream" : messages;
}

/// FFmpeg cannot be handed a part of a file.
std::shared_ptr<const InputFile> copy_of_member(FileCursor member) {
  constexpr std::int64_t piece = 1 << 20;
  check_decoded_bytes(member.size());
  auto copy = make_scratch_file();
  for (std::int64_t done = 0; done < member.size(); done += piece)
    write_scratch_file(*copy, member.bytes_at(done, piece));
  return copy;
}

DecodedFile transcode(const FileCursor& file) {
  const auto copy = file.file().window() ? copy_of_member(file) : nullptr;
  const auto output = make_scratch_file();
  const ProgramResult result = run_ffmpeg(copy ? *copy : file.file(), *output);
  check_ffmpeg_could_work(result, file);
  const std::string complaint = first_complaint(result.errors);
  if (!result.succeeded)
    throw BadItem(fmt::format("not audio, or damaged (FFmpeg: {})", complaint));
  check_decoded_bytes(FileCursor(output).size());
  if (result.errors.empty()) return {output};
  return {output, fmt::format("truncated or damaged (FFmpeg: {})", complaint)};
}

/// FFmpeg cuts an AAC encoder's delay, but not all its versions cut the padding.
std::unique_ptr<Decoder> without_padding(std::unique_ptr<Decoder> decoder, const FileCursor& file) {
  constexpr double most_padding_frames = 8192;
  const std::optional<double> seconds = recorded_mp4_seconds(file);
  if (!seconds) return decoder;
  const AudioFormat format = decoder->format();
  const double padding =
      static_cast<double>(format.frames) - (*seconds * static_cast<double>(format.rate));
  if (padding < 1 || padding > most_padding_frames) return decoder;
  return open_segment(std::move(decoder), {.end = *seconds});
}

}  // namespace

std::unique_ptr<Decoder> open_with_ffmpeg(const FileCursor& file) {
  const auto transcoded = decode_once(file, [&] { return transcode(file); });
  auto decoder = open_with_sndfile(FileCursor(transcoded->samples), transcoded->flaw);
  if (!decoder) throw BadItem("no samples: FFmpeg decodes nothing from it");
  return without_padding(std::move(decoder), file);
}

}  // namespace flowrun
