#include "tests/support/audio_files.h"

#include <ATen/ATen.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <numbers>
#include <stdexcept>

#include "runtime/node.h"

namespace flowrun::test {

Tensor test_tones(std::int64_t channels, std::int64_t samples, std::int64_t rate) {
  const Tensor turn = at::arange(samples, at::kDouble) * (2 * std::numbers::pi) / rate;
  const Tensor pitch = (at::arange(channels, at::kDouble) * 37 + 211).unsqueeze(1);
  const Tensor low = at::sin(pitch * turn + 30 * at::sin(turn * 0.7));
  const Tensor high = at::sin(pitch * 4.3 * turn + 90 * at::sin(turn * 1.3));
  return (0.3 * low + 0.1 * high).to(at::kFloat);
}

std::string write_sound(const std::filesystem::path& file, const Tensor& samples, std::int64_t rate,
                        int format) {
  create_directories(file.parent_path());
  SF_INFO info{.samplerate = static_cast<int>(rate),
               .channels = static_cast<int>(samples.size(0)),
               .format = format};
  SNDFILE* const sound = sf_open(file.c_str(), SFM_WRITE, &info);
  if (sound == nullptr) throw std::runtime_error(sf_strerror(nullptr));
  for (const Tensor& block : samples.split(4096, 1)) {
    sf_writef_float(sound, block.t().contiguous().data_ptr<float>(), block.size(1));
  }
  sf_close(sound);
  return file;
}

bool convert_with_ffmpeg(const std::string& input, const std::vector<std::string>& options,
                         const std::string& output) {
  std::vector<std::string> words = {"ffmpeg", "-nostdin", "-loglevel", "error", "-i", input};
  words.insert(words.end(), options.begin(), options.end());
  words.push_back(output);
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  pid_t child = 0;
  if (posix_spawnp(&child, "ffmpeg", nullptr, nullptr, arguments.data(), environ) != 0)
    return false;
  int status = 0;
  ::waitpid(child, &status, 0);
  if (status != 0) throw std::runtime_error("ffmpeg could not write " + output);
  return true;
}

LoadedAudio load_sound(const std::string& path, const AudioRequest& request, std::uint64_t seed) {
  Random random(seed);
  return load_audio(*open_audio(path), request, random);
}

std::string skip_reason(const std::string& path, const AudioRequest& request) {
  try {
    load_sound(path, request);
  } catch (const BadItem& bad) {
    return bad.what();
  }
  return {};
}

double snr_db(const Tensor& signal, const Tensor& reference) {
  return 20 * at::log10(reference.norm() / (signal - reference).norm()).item<double>();
}

double max_difference(const Tensor& one, const Tensor& other) {
  if (one.sizes() != other.sizes()) return std::numeric_limits<double>::infinity();
  return (one - other).abs().max().item<double>();
}

}  // namespace flowrun::test
