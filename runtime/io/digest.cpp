#include "runtime/digest.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "runtime/files.h"

namespace flowrun {
namespace {

constexpr std::int64_t most_sampled_files = 4096;
constexpr std::int64_t most_sampled_bytes = std::int64_t{256} << 20U;

/// Sorted, and without hidden files and the files of runs.
std::vector<std::filesystem::path> files_at(const std::filesystem::path& place) {
  namespace fs = std::filesystem;
  if (!is_directory(place)) return {place};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(place, fs::directory_options::skip_permission_denied),
       end;
       entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.') ||
        (entry->is_directory() && is_run_folder(entry->path()))) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::string digest_of(const TensorMap& tensors) {
  std::string parts;
  for (const auto& [name, tensor] : tensors) {
    const at::ScalarType type = tensor.is_floating_point() ? at::kFloat : tensor.scalar_type();
    const Tensor dense = tensor.detach().to(at::kCPU, type).contiguous();
    const std::string_view bytes(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
    parts += name + digest_of(bytes);
  }
  return digest_of(parts);
}

ContentSample::ContentSample(std::int64_t files)
    : stride_(std::max<std::int64_t>(1, (files + most_sampled_files - 1) / most_sampled_files)),
      bytes_each_(most_sampled_bytes / std::clamp<std::int64_t>(files, 1, most_sampled_files)) {}

std::string ContentSample::digest(std::int64_t size, const Read& read) const {
  constexpr std::int64_t least_blocks = 4;
  constexpr std::int64_t largest_block = 1 << 20;
  const std::int64_t block = std::min(bytes_each_ / least_blocks, largest_block);
  const std::int64_t blocks = (std::min(size, bytes_each_) + block - 1) / block;
  const std::int64_t step = reads_whole(size) ? block : (size - block) / (blocks - 1);
  std::string parts;
  for (std::int64_t i = 0; i < blocks; ++i)
    parts += digest_of(read(i * step, std::min(block, size - (i * step))));
  return digest_of(parts);
}

std::string digest_of_files(const std::filesystem::path& place) {
  const std::vector<std::filesystem::path> files = files_at(place);
  const ContentSample sample(std::ssize(files));
  std::string parts;
  for (std::int64_t i = 0; i < std::ssize(files); ++i) {
    const auto size = static_cast<std::int64_t>(file_size(files[i]));
    parts += fmt::format("{} {}\n", files[i].native().substr(place.native().size()), size);
    if (!sample.takes(i)) continue;
    std::ifstream stream(files[i], std::ios::binary);
    parts += sample.digest(size, [&](std::int64_t offset, std::int64_t count) {
      std::string bytes(count, '\0');
      stream.seekg(offset).read(bytes.data(), count);
      return bytes;
    });
  }
  return digest_of(parts);
}

}  // namespace flowrun
