#include "runtime/exec/file_batches.h"

#include <algorithm>
#include <functional>

namespace flowrun {

std::vector<FileBatches> batch_files(std::vector<FileSource::File> files, std::int64_t batch_size,
                                     int workers) {
  if (batch_size > 1 || workers > 1) {
    std::ranges::stable_sort(files, std::greater(), [](const FileSource::File& file) {
      return std::pair(file.pieces, file.fill);
    });
  }
  std::vector<FileBatches> schedules(workers);
  for (auto file = files.begin(); file != files.end();) {
    FileBatches& steps = *std::ranges::min_element(schedules, {}, &FileBatches::size);
    const FileSource::File& longest = *file++;
    for (std::int64_t piece = 0; piece < longest.pieces; ++piece)
      steps.push_back({longest.first_slot + piece});
    std::vector<std::int64_t>& batch = steps.back();
    while (longest.pieces == 1 && file != files.end() && std::ssize(batch) < batch_size &&
           static_cast<double>(batch.size() + 1) * longest.fill <= 1)
      batch.push_back(file++->first_slot);
  }
  return schedules;
}

}  // namespace flowrun
