#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/diagnostic.h"
#include "core/graph.h"
#include "runtime/value.h"

// The checkpoint format; docs/checkpoints.md describes it.
namespace flowrun {

inline constexpr int checkpoint_format = 1;

/// Tensors by the name of their file, without ".safetensors".
using TensorFiles = std::map<std::string, TensorMap>;

/// Identifies the data that one flow listed.
struct DataFingerprint {
  std::int64_t items = 0;
  std::string checksum;

  bool operator==(const DataFingerprint&) const = default;
};

struct Checkpoint {
  std::int64_t step = 0;
  std::optional<std::int64_t> best_step;
  std::string flow;
  std::vector<Setting> settings;
  std::map<std::string, DataFingerprint> data;  ///< By flow.
  TensorFiles files;
  std::vector<std::int64_t> runners_up = {};  ///< Kept steps that were the best once, oldest first.
};

/// Something in the checkpoint is missing, or is not what was written.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// XXH3, 128 bits, in hexadecimal.
std::string checksum_of(std::string_view bytes);

/// Fills an existing, empty folder, and returns once all of it is on the disk.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint);

[[nodiscard]] bool has_checkpoint_manifest(const std::filesystem::path& folder);

/// Verifies all that it reads. With `only`, it reads no other tensor files.
Checkpoint read_checkpoint(const std::filesystem::path& folder,
                           const std::optional<std::string>& only = {});

}  // namespace flowrun
