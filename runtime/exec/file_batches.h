#pragma once

#include <cstdint>
#include <vector>

#include "runtime/node.h"

namespace flowrun {

/// The slots of each step.
using FileBatches = std::vector<std::vector<std::int64_t>>;

/// One schedule for each of the `workers`, who get whole files and about equally many steps. A long
/// file's pieces come one by one. Short files of similar length share a batch, which has at most
/// `batch_size` of them and, with its padding, is no larger than a piece.
std::vector<FileBatches> batch_files(std::vector<FileSource::File> files, std::int64_t batch_size,
                                     int workers);

}  // namespace flowrun
