#include "runtime/state/replicas.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/text.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/session.h"
#include "runtime/safetensors.h"
#include "runtime/state/snapshot.h"
#include "runtime/store/data_index.h"

namespace flowrun {
namespace {

using Facts = std::map<std::string, std::string>;

struct Disagreement {
  int rank;
  std::string key;
  std::string value;
  std::string value_of_lead;
};

std::optional<Disagreement> first_disagreement(const Facts& own, Ranks& ranks) {
  auto of_root = unpacked(ranks.broadcast_bytes(packed(own))).get<Facts>();
  Facts ours = own;
  for (const auto& fact : of_root) ours.try_emplace(fact.first, "nothing");
  nlohmann::json difference;
  for (const auto& [key, value] : ours) {
    const std::string& theirs = of_root.try_emplace(key, "nothing").first->second;
    if (value != theirs && difference.is_null()) difference = {key, value, theirs};
  }
  const std::vector<nlohmann::json> all = ranks.all_gather(difference);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (!all[rank].is_null()) return Disagreement{rank, all[rank][0], all[rank][1], all[rank][2]};
  }
  return std::nullopt;
}

/// Machines may keep the same files in different places, which shows in what they hold.
bool names_a_place(const Setting& setting) {
  return setting.value.starts_with("\"/") || setting.key.ends_with(".path");
}

}  // namespace

void check_ranks_agree(Session& session, const BuiltFlow& flow) {
  if (!session.ranks().grouped()) return;
  const RunSettings& settings = session.settings();
  Facts facts{{"--flow", flow.declared().name},
              {"--stop-at", settings.stop_at ? std::to_string(*settings.stop_at) : "nothing"},
              {"the device", c10::DeviceTypeName(session.device().type())}};
  for (const Setting& setting : session.graph().settings) {
    if (!names_a_place(setting)) facts[setting.key] = setting.value;
  }
  for (const auto& [name, built] : session.flows()) {
    if (built->source() == nullptr) continue;
    const DataFingerprint data = fingerprint_of(*built->source());
    facts[fmt::format("the data of flow '{}'", name)] =
        fmt::format("{} items (checksum {:.8})", data.items, data.checksum);
  }
  if (const auto found = first_disagreement(facts, session.ranks())) {
    throw InputError(fmt::format(
        "rank {} differs from rank 0 in {}: it has {}, not {}. Give every rank the same graph, "
        "arguments and files",
        found->rank, printable(found->key), printable(found->value),
        printable(found->value_of_lead)));
  }
}

std::optional<std::int64_t> broadcast_state(Session& session, const BuiltFlow& flow,
                                            std::optional<std::int64_t> resumed) {
  Ranks& ranks = session.ranks();
  const auto scatter_own_state = [&] {
    for (const auto& optimizer : session.optimizers()) optimizer->scatter_own_state(ranks);
  };
  if (!ranks.grouped()) {
    scatter_own_state();
    return resumed;
  }
  const auto step = ranks.all_gather(resumed.value_or(-1)).front().get<std::int64_t>();
  for (const GraphModel& model : session.graph().models) {
    for (const ModelTensor& entry : session.model(model.name).tensors())
      ranks.broadcast(entry.tensor.detach());
  }
  if (step < 0) return std::nullopt;

  // An optimizer's tensors depend on what it has accumulated, so these come with their names.
  TensorFiles files = live_tensors(session, flow);
  for (const auto& optimizer : session.optimizers()) {
    for (const auto& [name, tensor] : optimizer->own_state())
      files[optimizer_file(*optimizer)].erase(name);
  }
  for (const auto& [file, tensors] : TensorFiles(files)) {
    if (std::ranges::count(session.graph().models, file, &GraphModel::name) > 0) continue;
    files[file] = decode_safetensors(
        ranks.broadcast_bytes(ranks.is_root() ? encode_safetensors(tensors) : ""));
  }
  if (!ranks.is_root()) restore_snapshot(session, flow, files);
  scatter_own_state();
  return step;
}

TensorFiles gather_own_states(Session& session) {
  TensorFiles files;
  for (const auto& optimizer : session.optimizers())
    files[optimizer_file(*optimizer)] = optimizer->gather_own_state(session.ranks());
  return files;
}

void check_replicas(Session& session, const BuiltFlow& flow, std::int64_t step) {
  if (!session.ranks().grouped()) return;
  // Each rank may have worked out a logged number for itself, and only rank 0's is ever used. A
  // model's memory may hold anything of its own items.
  std::set<const void*> reports;
  for (const BuiltNode& node : flow.nodes()) {
    const NodeSpec& spec = *node.declared().spec;
    if (node.behaviour() == nullptr || !(spec.has(Effect::observes) || spec.role == Role::reduce))
      continue;
    for (const auto& [name, tensor] : node.behaviour()->state())
      reports.insert(tensor.unsafeGetTensorImpl());
  }
  for (const GraphModel& model : session.graph().models) {
    for (const auto& [name, tensor] : session.model(model.name).memory())
      reports.insert(tensor.unsafeGetTensorImpl());
  }
  for (const auto& optimizer : session.optimizers()) {
    for (const auto& [name, tensor] : optimizer->own_state())
      reports.insert(tensor.unsafeGetTensorImpl());
  }
  Facts hashes;
  for (const auto& [file, tensors] : live_tensors(session, flow)) {
    for (const auto& [name, tensor] : tensors) {
      if (reports.contains(tensor.unsafeGetTensorImpl())) continue;
      const Tensor dense = tensor.detach().cpu().contiguous();
      hashes[fmt::format("{}.{}", file, name)] =
          checksum_of({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
    }
  }
  if (const auto found = first_disagreement(hashes, session.ranks())) {
    throw std::runtime_error(fmt::format(
        "rank {} no longer has the same {} as rank 0 at step {}, so nothing was saved. Look for a "
        "node or model that changes its state by its own items alone, and for ranks with other "
        "hardware or --threads",
        found->rank, printable(found->key), step));
  }
  session.console().say(
      fmt::format("step {}: the replicas of all {} ranks are identical (hash {:.8})", step,
                  session.ranks().size(), checksum_of(packed(hashes))));
}

}  // namespace flowrun
