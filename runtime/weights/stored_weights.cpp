#include "runtime/weights/stored_weights.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/hub.h"
#include "runtime/safetensors.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/command_file.h"
#include "runtime/store/run_lock.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

[[noreturn]] void refuse_weights(const std::filesystem::path& place, std::string_view reason) {
  throw InputError(fmt::format("cannot start from {}{}", printable(place.string()), reason));
}

/// torch.save writes a zip file, or a bare pickle. A safetensors header may have such a length.
bool is_pickle(const std::filesystem::path& file) {
  std::string head(9, '\0');
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return head.back() != '{' &&
         (head.starts_with("PK\3\4") || head.starts_with('\x80') ||
          holds({".pt", ".pth", ".th", ".bin", ".ckpt"}, file.extension().string()));
}

void refuse_if_of_unknown_architecture(const std::filesystem::path& folder) {
  if (!is_regular_file(folder / "config.json")) return;
  const auto config = nlohmann::json::parse(read_file(folder / "config.json"), nullptr, false);
  if (!config.contains("model_type") || !config["model_type"].is_string()) return;
  refuse_weights(folder,
                 fmt::format(": its architecture {} is none that flowrun has built in; load "
                             "it in a Python model, as docs/guides/own-model.md shows",
                             in_quotes(config["model_type"].get<std::string>())));
}

std::filesystem::path find_weights(const std::filesystem::path& given) {
  if (given.string().starts_with(hub_prefix))
    return hub_snapshot(given.string().substr(hub_prefix.size()), /*may_download=*/true);
  if (!exists(given)) {
    refuse_weights(given,
                   ": it does not exist. Give a run folder, a checkpoint, a .safetensors file, a "
                   "Hugging Face folder or hf:OWNER/NAME");
  }
  if (is_regular_file(given) && is_pickle(given)) {
    refuse_weights(given,
                   ": it is PyTorch's, and flowrun reads no pickles, since they can run code. "
                   "Convert it first; see "
                   "\"Pickled weights\" in docs/weights.md");
  }
  if (is_regular_file(given / "config.json") &&
      nlohmann::json::parse(read_file(given / "config.json"), nullptr, false)
          .contains("flowrun_type"))
    return given / "model.safetensors";
  if (!is_run_folder(given)) return follow_checkpoint_link(given);
  const CheckpointFolder checkpoints(given);
  const std::vector<std::int64_t> steps = checkpoints.steps();
  if (steps.empty()) refuse_weights(given, ": it has no checkpoint");
  return checkpoints.path_of(steps.back());
}

/// Without the prefix that torch.compile gives every name.
TensorMap read_weights(const std::filesystem::path& file) {
  constexpr std::string_view compiled = "_orig_mod.";
  TensorMap tensors;
  for (auto& [name, tensor] : read_safetensors(file))
    tensors[name.substr(name.starts_with(compiled) ? compiled.size() : 0)] = std::move(tensor);
  return tensors;
}

Checkpoint read_part(const std::filesystem::path& folder, const std::string& file) {
  try {
    return read_checkpoint(folder, file);
  } catch (const DamagedCheckpoint& damage) {
    refuse_weights(folder, fmt::format(", which is corrupt: {}", damage.what()));
  }
}

}  // namespace

StoredWeights::StoredWeights(const std::string& given)
    : path_(find_weights(given)),
      format_(has_checkpoint_manifest(path_) ? nullptr : foreign_format_of(path_)) {}

bool StoredWeights::at_hand(const std::string& given) {
  if (given.starts_with(hub_prefix))
    return !hub_snapshot(given.substr(hub_prefix.size()), /*may_download=*/false).empty();
  return is_run_folder(given) ? !CheckpointFolder(given).steps().empty()
                              : std::filesystem::exists(given);
}

std::optional<LoneModel> StoredWeights::lone_model() const {
  if (format_ != nullptr) return LoneModel{path_.stem(), format_->model_type};
  if (is_regular_file(path_)) return LoneModel{path_.stem(), note_of("").type()};
  return std::nullopt;
}

std::filesystem::path StoredWeights::file_of(const std::string& model) const {
  return is_regular_file(path_) ? path_ : path_ / (model + ".safetensors");
}

TensorMap StoredWeights::tensors(const std::vector<std::string>& models) const {
  if (format_ != nullptr) return format_->tensors(path_);
  for (const std::string& model : models) {
    TensorMap tensors;
    if (has_checkpoint_manifest(path_)) {
      tensors = read_part(path_, model).files[model];
    } else if (is_regular_file(file_of(model))) {
      tensors = read_weights(file_of(model));
    }
    if (!tensors.empty()) return tensors;
  }
  refuse_if_of_unknown_architecture(path_);
  return {};
}

ModelNote StoredWeights::note(const std::vector<std::string>& models) const {
  for (const std::string& model : models) {
    if (ModelNote found = note_of(model); !found.settings.empty()) return found;
  }
  return {};
}

ModelNote StoredWeights::note_of(const std::string& model) const {
  if (format_ != nullptr) return {};
  const std::filesystem::path file = file_of(model);
  if (has_checkpoint_manifest(file.parent_path())) {
    std::optional<Checkpoint> checkpoint =
        file == path_ ? try_read_manifest(file.parent_path()) : read_part(path_, "");
    if (checkpoint && checkpoint->files.contains(file.stem())) {
      const StoredCommand command = read_command_file(run_around(path_)).value_or(StoredCommand{});
      for (Setting& setting : checkpoint->settings) {
        if (command.places.contains(setting.key)) setting.value = command.places.at(setting.key);
      }
      return ModelNote::of(*checkpoint, file.stem());
    }
  }
  return is_regular_file(file) ? ModelNote::parse(safetensors_note(file)) : ModelNote();
}

Literal StoredWeights::options(const std::string& model, const ModelSpec& spec) const {
  if (format_ != nullptr)
    return format_->model_type == spec.type ? format_->options(path_) : Literal();
  const ModelNote stored = note_of(model);
  if (stored.type() != spec.type) return {};
  Literal table = Literal::Table{};
  for (const Setting& setting : stored.settings) slot(table, setting.key) = value_of(setting);
  return table;
}

}  // namespace flowrun
