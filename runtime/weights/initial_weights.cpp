#include "runtime/weights/initial_weights.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/report.h"
#include "core/text.h"
#include "runtime/session.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/tensor_match.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {
namespace {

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

const std::string& origin_of(const GraphModel& model) {
  return model.copy_of.empty() ? model.name : model.copy_of;
}

/// Of the models that may take it, the one that a single stored model is meant for: the one that
/// the file is named after, or else the first that fits.
std::string only_taker(const Graph& graph, const StoredWeights& stored) {
  const WeightFormat* format = stored.foreign_format();
  std::string first;
  for (const GraphModel& model : graph.models) {
    if (!model.weights.empty() || (format != nullptr && format->model_type != model.spec->type))
      continue;
    if (stored.path().stem() == model.name) return origin_of(model);
    if (first.empty()) first = origin_of(model);
  }
  return first;
}

/// The names under which `init` may hold a model's weights, best first.
std::vector<std::string> stored_names(const GraphModel& model, const Graph& graph,
                                      const StoredWeights& stored, WeightUse use) {
  const bool takes_own = model.copy_of.empty() || use == WeightUse::apply;
  for (const std::string& name : {model.name, takes_own ? origin_of(model) : model.name}) {
    for (const auto& pair : graph.init.models) {
      if (pair.first == name) return {pair.second};
    }
  }
  if (!graph.init.models.empty() || !takes_own || !model.weights.empty()) return {};
  if (stored.holds_one_model() && only_taker(graph, stored) != origin_of(model)) return {};
  return {model.name, origin_of(model)};
}

TensorMap first_stored(const StoredWeights& stored, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (TensorMap tensors = stored.tensors(name); !tensors.empty()) return tensors;
  }
  return {};
}

void load_weights_of(const GraphModel& model, WeightLoader& loader) {
  const StoredWeights stored(model.weights);
  std::vector<std::string> names = {model.name, origin_of(model)};
  if (!model.stored_as.empty()) names.insert(names.begin(), model.stored_as);
  loader.load(model.name, first_stored(stored, names), stored.path(), /*partial=*/false);
  loader.finish("Give the model the options that these weights were trained with");
}

}  // namespace

void load_own_weights(Session& session, const GraphModel& model) {
  WeightLoader loader(session);
  load_weights_of(model, loader);
}

void load_initial_weights(Session& session, WeightUse use) {
  const Graph& graph = session.graph();
  WeightLoader loader(session);
  for (const GraphModel& model : graph.models) {
    if (!model.weights.empty()) load_weights_of(model, loader);
  }
  if (!graph.init.from.empty() && !graph.models.empty()) {
    const StoredWeights stored(graph.init.from);
    for (const GraphModel& model : graph.models) {
      const std::vector<std::string> names = stored_names(model, graph, stored, use);
      if (!names.empty())
        loader.load(model.name, first_stored(stored, names), stored.path(), graph.init.partial);
    }
    loader.finish(
        "Choose models with 'init.models=[\"name\"]', or load what fits with init.partial=true");
  }
  for (const GraphModel& model : graph.models) {
    if (index_of(graph.models, model.copy_of) < 0 || loader.loaded(model.name)) continue;
    copy_matching(session.model(model.copy_of).state(), session.model(model.name).state());
  }
}

bool load_trained_weights(Session& session, const std::filesystem::path& run,
                          const std::set<std::string>& frozen) {
  const CheckpointFolder checkpoints(run);
  std::optional<Checkpoint> checkpoint =
      checkpoints.read_newest([&](const std::string& message) { session.warn(message); });
  if (!checkpoint) return false;
  WeightLoader loader(session);
  for (const GraphModel& model : session.graph().models) {
    if (frozen.contains(model.name)) {
      load_weights_of(model, loader);
      continue;
    }
    loader.load(model.name, checkpoint->files[model.name], checkpoints.path_of(checkpoint->step),
                /*partial=*/false);
    loader.finish(
        "Give the same preset and params as in training, or run the run's own graph.toml");
  }
  return true;
}

}  // namespace flowrun
