#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <vector>

#include "nodes/audio/decode/decoded_file.h"
#include "nodes/audio/decode/formats.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// Formats that hold their own audio. Playlists and the like would open other files or addresses.
constexpr const char* ffmpeg_formats =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,loas,matroska,mlp,mov,mp3,mpc,"
    "mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,tak,truehd,tta,voc,w64,wav,wv,xwma";

/// FFmpeg gets open files and never sees a name, so no name can pass for an option or an address.
pid_t start_ffmpeg(const InputFile& input, const InputFile& output, const InputFile& messages) {
  // clang-format off
  std::vector<std::string> words = {
      "ffmpeg", "-nostdin", "-loglevel", "error", "-threads", "1",
      "-protocol_whitelist", "file", "-format_whitelist", ffmpeg_formats, "-i", "file:/dev/stdin",
      "-map", "0:a:0", "-map_metadata", "-1", "-codec:a", "pcm_f32be", "-f", "au",
      "-fs", std::to_string(max_decoded_bytes), "pipe:1"};
  // clang-format on
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, messages.descriptor(), STDERR_FILENO);
  // In a process group of its own, Ctrl-C does not reach it and make a sound file look bad.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "ffmpeg", &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);

  if (error == ENOENT || error == EACCES) {
    throw BadItem(
        "not audio, or a format such as M4A/AAC that needs FFmpeg: install ffmpeg to read those");
  }
  if (error != 0) throw_io_error("cannot start FFmpeg", error);
  return child;
}

/// Whether FFmpeg succeeded. Throws IoError if it was stopped.
bool wait_for_ffmpeg(pid_t child) {
  constexpr int caught_signal = 255;
  constexpr int cannot_load = 127;
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_io_error("cannot wait for FFmpeg", errno);
  }
  if (!WIFEXITED(status)) {
    if (WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGABRT) return false;
    throw IoError(fmt::format("FFmpeg was stopped by signal {}", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) == caught_signal) throw IoError("FFmpeg was stopped by a signal");
  if (WEXITSTATUS(status) == cannot_load) throw IoError("the program ffmpeg does not start");
  return WEXITSTATUS(status) == 0;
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
  for (std::int64_t done = 0; done < member.size(); done += piece) {
    const std::string bytes = member.bytes_at(done, piece);
    const ssize_t written = ::write(copy->descriptor(), bytes.data(), bytes.size());
    if (written != std::ssize(bytes))
      throw_io_error("cannot copy it into the temporary folder", written < 0 ? errno : ENOSPC);
  }
  return copy;
}

/// To the AU format, which needs no size up front.
DecodedFile transcode(const InputFile& input) {
  const auto output = make_scratch_file();
  const auto log = make_scratch_file();
  const bool succeeded = wait_for_ffmpeg(start_ffmpeg(input, *output, *log));
  const std::string messages = FileCursor(log).bytes_at(0, 1 << 16);
  for (const int error : {ENOSPC, EDQUOT, EIO, ESTALE, ENOMEM}) {
    if (messages.find(std::generic_category().message(error)) != std::string::npos) {
      throw_io_error("FFmpeg cannot decode it into the temporary folder", error);
    }
  }
  const std::string complaint = first_complaint(messages);
  if (!succeeded) throw BadItem(fmt::format("not audio, or damaged (FFmpeg: {})", complaint));
  check_decoded_bytes(FileCursor(output).size());
  return {
      .samples = output,
      .flaw = messages.empty() ? "" : fmt::format("truncated or damaged (FFmpeg: {})", complaint)};
}

}  // namespace

std::unique_ptr<Decoder> open_with_ffmpeg(const FileCursor& file) {
  const auto transcoded = decode_once(file, [&] {
    return file.file().window() ? transcode(*copy_of_member(file)) : transcode(file.file());
  });
  auto decoder = open_with_sndfile(FileCursor(transcoded->samples), transcoded->flaw);
  if (!decoder) throw BadItem("no samples: FFmpeg decodes nothing from it");
  return decoder;
}

}  // namespace flowrun
