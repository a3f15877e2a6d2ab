#include "runtime/store/initial_weights.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/text.h"
#include "runtime/safetensors.h"
#include "runtime/session.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/run_lock.h"
#include "runtime/store/tensor_match.h"

namespace flowrun {
namespace {

/// A safetensors file, or a folder of them: a checkpoint, or a run's newest one.
std::filesystem::path find_weights(const std::filesystem::path& given) {
  const std::string name = printable(given.string());
  if (!std::filesystem::exists(given)) {
    throw InputError(
        fmt::format("cannot start from {}: it does not exist. Give a run folder, a checkpoint or a "
                    ".safetensors file",
                    name));
  }
  if (!is_run_folder(given)) return given;
  const CheckpointFolder checkpoints(given);
  const std::vector<std::int64_t> steps = checkpoints.steps();
  if (steps.empty())
    throw InputError(fmt::format("cannot start from {}: it has no checkpoint", name));
  return checkpoints.path_of(steps.back());
}

/// Empty if the folder has no such model.
TensorMap read_weights(const std::filesystem::path& place, const std::string& model) {
  if (std::filesystem::is_regular_file(place)) return read_safetensors(place);
  if (has_checkpoint_manifest(place)) {
    try {
      return read_checkpoint(place, model).files[model];
    } catch (const DamagedCheckpoint& damage) {
      throw InputError(fmt::format("cannot start from {}, which is corrupt: {}",
                                   printable(place.string()), damage.what()));
    }
  }
  const std::filesystem::path file = place / (model + ".safetensors");
  return std::filesystem::is_regular_file(file) ? read_safetensors(file) : TensorMap();
}

class WeightLoader {
 public:
  explicit WeightLoader(Session& session) : session_(&session) {}

  void load(const std::string& model, const TensorMap& stored, const std::string& origin,
            bool partial) {
    const Mismatch mismatch = copy_matching(stored, session_->model(model).state());
    const std::string about = fmt::format("model '{}' from {}", model, printable(origin));
    const std::string details = stored.empty() ? " no such model is stored there" : mismatch.str();
    matched_ += mismatch.matched;
    if (mismatch.matched > 0) loaded_.insert(model);
    if (!mismatch.any()) {
      session_->console().say("Loaded " + about);
    } else if (partial) {
      session_->console().warn(
          fmt::format("loaded {} tensors of {}:{}", mismatch.matched, about, details));
    } else {
      problems_ += fmt::format("cannot load {}:{}\n", about, details);
    }
    for (const auto& [name, tensor] : stored) {
      if (!tensor.isnan().any().item<bool>()) continue;
      throw InputError(fmt::format("cannot load {}: {} holds NaN", about, printable(name)));
    }
  }

  /// Throws for all that did not fit since the last call.
  void finish(std::string_view advice) {
    if (!problems_.empty()) throw InputError(problems_ + std::string(advice));
    if (std::exchange(matched_, 0) == 0) throw InputError("no stored tensor fits any model");
  }

  [[nodiscard]] bool loaded(const std::string& model) const { return loaded_.contains(model); }

 private:
  Session* session_;
  std::set<std::string> loaded_;
  std::string problems_;
  std::size_t matched_ = 0;
};

std::vector<std::pair<std::string, std::string>> models_to_init(
    const Graph& graph, const std::filesystem::path& place) {
  if (!graph.init.models.empty()) return graph.init.models;
  std::vector<std::pair<std::string, std::string>> models;
  for (const GraphModel& model : graph.models) {
    if (model.copy_of.empty() && model.weights.empty()) models.emplace_back(model.name, model.name);
  }
  if (models.empty() || !std::filesystem::is_regular_file(place)) return models;
  // One file holds one model: the one that it is named after, or else the first.
  const auto named =
      std::ranges::find_if(models, [&](const auto& pair) { return place.stem() == pair.first; });
  return {named == models.end() ? models.front() : *named};
}

}  // namespace

void load_initial_weights(Session& session) {
  const Graph& graph = session.graph();
  WeightLoader loader(session);
  for (const GraphModel& model : graph.models) {
    if (model.weights.empty()) continue;
    const std::filesystem::path place = find_weights(model.weights);
    loader.load(model.name, read_weights(place, model.name), place, /*partial=*/false);
    loader.finish("Give the model the options that these weights were trained with");
  }
  if (!graph.init.from.empty()) {
    const std::filesystem::path place = find_weights(graph.init.from);
    for (const auto& [ours, theirs] : models_to_init(graph, place)) {
      loader.load(ours, read_weights(place, theirs), place, graph.init.partial);
    }
    loader.finish(
        "Choose models with 'init.models=[\"name\"]', or load what fits with init.partial=true");
  }
  for (const GraphModel& model : graph.models) {
    if (model.copy_of.empty() || loader.loaded(model.name)) continue;
    copy_matching(session.model(model.copy_of).state(), session.model(model.name).state());
  }
}

bool load_trained_weights(Session& session, const std::filesystem::path& run) {
  const CheckpointFolder checkpoints(run);
  std::optional<Checkpoint> checkpoint =
      checkpoints.read_newest([&](const std::string& message) { session.warn(message); });
  if (!checkpoint) return false;
  WeightLoader loader(session);
  for (const GraphModel& model : session.graph().models) {
    loader.load(model.name, checkpoint->files[model.name], checkpoints.path_of(checkpoint->step),
                /*partial=*/false);
  }
  loader.finish("Give the same preset and params as in training, or run the run's own graph.toml");
  return true;
}

}  // namespace flowrun
