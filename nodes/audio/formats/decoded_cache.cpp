#include "nodes/audio/formats/decoded_cache.h"

#include <algorithm>
#include <vector>

#include "runtime/node.h"

namespace flowrun {

struct DecodedCache::Recording {
  AudioFormat format;
  std::vector<float> samples;
};

class DecodedCache::Reader : public Decoder {
 public:
  explicit Reader(std::shared_ptr<const Recording> recording) : recording_(std::move(recording)) {}

  [[nodiscard]] AudioFormat format() const override { return recording_->format; }

  void read(std::int64_t start, std::span<float> frames) override {
    std::copy_n(recording_->samples.begin() + (start * recording_->format.channels), frames.size(),
                frames.begin());
  }

 private:
  std::shared_ptr<const Recording> recording_;
};

std::unique_ptr<Decoder> DecodedCache::open(const std::string& path) {
  {
    const std::scoped_lock lock(mutex_);
    const auto kept = recordings_.find(path);
    if (kept != recordings_.end() && kept->second) return std::make_unique<Reader>(kept->second);
  }
  std::unique_ptr<Decoder> file = open_audio(path);
  const AudioFormat format = file->format();
  const std::int64_t samples = format.frames * format.channels;
  if (!format.exact_crops || !reserve(path, samples * std::int64_t{sizeof(float)})) return file;

  const auto recording =
      std::make_shared<Recording>(Recording{format, std::vector<float>(samples)});
  try {
    file->read(0, recording->samples);
  } catch (const BadItem&) {
    // Crops that miss the damage must go on working as they do without the cache.
    return open_audio(path);
  }
  const std::scoped_lock lock(mutex_);
  recordings_[path] = recording;
  return std::make_unique<Reader>(recording);
}

bool DecodedCache::reserve(const std::string& path, std::int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > room_ || !recordings_.emplace(path, nullptr).second) return false;
  room_ -= bytes;
  return true;
}

}  // namespace flowrun
