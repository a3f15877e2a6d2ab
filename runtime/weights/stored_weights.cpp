#include "runtime/weights/stored_weights.h"

#include <fmt/format.h>

#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/text.h"
#include "runtime/safetensors.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/run_lock.h"
#include "runtime/weights/hub.h"

namespace flowrun {
namespace {

[[noreturn]] void refuse_weights(const std::filesystem::path& place, std::string_view reason) {
  throw InputError(fmt::format("cannot start from {}{}", printable(place.string()), reason));
}

std::filesystem::path find_weights(const std::filesystem::path& given) {
  if (given.string().starts_with(hub_prefix))
    return hub_snapshot(given.string().substr(hub_prefix.size()), /*may_download=*/true);
  if (!exists(given)) {
    refuse_weights(given,
                   ": it does not exist. Give a run folder, a checkpoint, a .safetensors file, a "
                   "Hugging Face folder or hf:OWNER/NAME");
  }
  if (is_regular_file(given) &&
      holds({".pt", ".pth", ".th", ".bin", ".ckpt"}, given.extension().string())) {
    refuse_weights(given,
                   ": flowrun reads no pickles, since they can run code. Convert it first; see "
                   "\"Other people's weights\" in docs/codec.md");
  }
  if (!is_run_folder(given)) return given;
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

/// A model's keys among a checkpoint's settings; for a copy, its original's.
Literal model_settings(const std::vector<Setting>& settings, const std::string& model) {
  const std::string prefix = "model." + model + ".";
  Report unheard = Report::muted();
  Literal table = Literal::Table{};
  for (const Setting& setting : settings) {
    if (!setting.key.starts_with(prefix)) continue;
    slot(table, setting.key.substr(prefix.size())) =
        parse_toml_value(setting.value, {}, unheard).value_or(Literal());
  }
  const Literal* original = table.find("copy_of");
  if (original == nullptr || !original->is<std::string>()) return table;
  std::vector<Setting> others = settings;
  std::erase_if(others, [&](const Setting& setting) { return setting.key.starts_with(prefix); });
  return model_settings(others, original->as<std::string>());
}

}  // namespace

StoredWeights::StoredWeights(const std::string& given)
    : path_(find_weights(given)),
      format_(has_checkpoint_manifest(path_) ? nullptr : foreign_format_of(path_)) {}

bool StoredWeights::at_hand(const std::string& given) {
  if (!given.starts_with(hub_prefix)) return std::filesystem::exists(given);
  return !hub_snapshot(given.substr(hub_prefix.size()), /*may_download=*/false).empty();
}

bool StoredWeights::holds_one_model() const { return format_ != nullptr || is_regular_file(path_); }

TensorMap StoredWeights::tensors(const std::string& model) const {
  if (format_ != nullptr) return format_->tensors(path_);
  if (is_regular_file(path_)) return read_weights(path_);
  if (has_checkpoint_manifest(path_)) return read_part(path_, model).files[model];
  const std::filesystem::path file = path_ / (model + ".safetensors");
  return is_regular_file(file) ? read_weights(file) : TensorMap();
}

Literal StoredWeights::options(const std::string& model, const ModelSpec& spec) const {
  if (format_ != nullptr)
    return format_->model_type == spec.type ? format_->options(path_) : Literal();
  const bool is_file = is_regular_file(path_);
  const std::filesystem::path folder = is_file ? path_.parent_path() : path_;
  if (!has_checkpoint_manifest(folder)) return {};
  const Literal stored =
      model_settings(read_part(folder, "").settings, is_file ? path_.stem().string() : model);
  const Literal* type = stored.find("type");
  return type != nullptr && type->str() == Literal(spec.type).str() ? stored : Literal();
}

}  // namespace flowrun
