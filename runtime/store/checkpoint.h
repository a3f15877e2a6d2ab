#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/diagnostic.h"
#include "core/graph.h"
#include "runtime/store/data_position.h"
#include "runtime/value.h"

// The checkpoint format; docs/checkpoints.md describes it.
namespace flowrun {

inline constexpr int checkpoint_format = 2;

/// Tensors by the name of their file, without ".safetensors".
using TensorFiles = std::map<std::string, TensorMap>;

/// Identifies the data that one flow listed.
struct DataFingerprint {
  std::int64_t items = 0;
  std::string checksum;       ///< Of the list.
  std::string contents = {};  ///< Of what lies behind it; empty if that is not known.
};

/// How far a run has come in its data.
struct DataProgress {
  DataPosition position;
  std::vector<std::string> bad_items;  ///< Digests.
  std::int64_t skipped_rows = 0;       ///< Of skipped.csv.
};

struct Checkpoint {
  std::int64_t step = 0;
  std::optional<std::int64_t> best_step;
  std::string flow;
  std::vector<Setting> settings;
  std::map<std::string, DataFingerprint> data;  ///< By flow.
  TensorFiles files;
  std::vector<std::int64_t> runners_up = {};  ///< Kept steps that were the best once, oldest first.
  std::vector<std::int64_t> former_bests = {};  ///< Under validations that were changed since.
  /// Digests of what the run read besides its data: weights, code and other files.
  std::map<std::string, std::string> sources = {};
  nlohmann::json facts = nlohmann::json::object();  ///< See `Lineage`.
  std::optional<DataProgress> progress = {};
  /// The files of models that the run does not change, which its checkpoints share.
  std::set<std::string> frozen = {};
  int format = checkpoint_format;  ///< That it was read from.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataPosition, step, epoch, slot, first_index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataProgress, position, bad_items, skipped_rows)

/// Something in the checkpoint is missing, or is not what was written.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// XXH3, 128 bits, in hexadecimal.
std::string checksum_of(std::string_view bytes);

/// Fills an existing, empty folder, and returns once all of it is on the disk. A frozen model that
/// the checkpoint `before` has too becomes a hard link to that.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const std::filesystem::path& before = {});

[[nodiscard]] bool has_checkpoint_manifest(const std::filesystem::path& folder);

/// Verifies all that it reads. With `only`, it reads no other tensor files, though `files` names
/// them. Without, it leaves out a frozen model that is damaged, as it is in all checkpoints then.
Checkpoint read_checkpoint(const std::filesystem::path& folder,
                           const std::optional<std::string>& only = {});

/// Without any tensors; nothing if the manifest is missing or damaged.
std::optional<Checkpoint> try_read_manifest(const std::filesystem::path& folder);

}  // namespace flowrun
