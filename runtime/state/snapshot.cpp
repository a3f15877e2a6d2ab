#include "runtime/state/snapshot.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "runtime/exec/built_flow.h"
#include "runtime/exec/session.h"
#include "runtime/store/scores.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

// These names have a dot, which a model's name cannot have.
const std::string state_file = "run.state";
const std::string nodes_file = "run.nodes";

/// Most of a new run's state is zeros, and the rehearsal should not need room for them twice.
Tensor compact_copy(const Tensor& tensor, const Tensor& dense) {
  const std::string_view bytes(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  // Each byte is compared with the next, which memcmp does at memory speed.
  if (bytes.starts_with('\0') && bytes.starts_with(bytes.substr(1))) {
    return at::zeros({}, dense.options()).expand(dense.sizes());
  }
  return dense.is_same(tensor) ? dense.clone() : dense;
}

}  // namespace

std::string optimizer_file(const Optimizer& optimizer) {
  return "optimizer." + optimizer.declared().name;
}

TensorFiles live_tensors(Session& session, const BuiltFlow& flow) {
  TensorFiles files{{state_file, session.state().tensors()}};
  for (const GraphModel& model : session.graph().models) {
    files[model.name] = session.model(model.name).state();
    // Here, since it is no part of the weights, and a checkpoint that lacks it resumes all the
    // same.
    for (const auto& [name, tensor] : session.model(model.name).memory())
      files[observers_file][fmt::format("(model {}).{}", model.name, name)] = tensor;
  }
  for (const auto& optimizer : session.optimizers()) {
    files[optimizer_file(*optimizer)] = optimizer->state();
  }
  for (const BuiltNode& node : flow.nodes()) {
    if (node.behaviour() == nullptr) continue;
    const GraphNode& declared = node.declared();
    for (const auto& [name, tensor] : node.behaviour()->state()) {
      files[declared.spec->has(Effect::observes) ? observers_file : nodes_file]
           [declared.name + "." + name] = tensor;
    }
  }
  std::erase_if(files, [](const auto& file) { return file.second.empty(); });
  return files;
}

TensorFiles take_snapshot(Session& session, const BuiltFlow& flow) {
  TensorFiles files = live_tensors(session, flow);
  std::set<const c10::TensorImpl*> constant;
  for (const std::string& model : session.frozen_models()) {
    for (const Tensor& parameter : session.model(model).parameters())
      constant.insert(parameter.unsafeGetTensorImpl());
  }
  for (auto& [file, tensors] : files) {
    std::vector<Tensor*> places;
    std::vector<Tensor> live;
    for (auto& [name, tensor] : tensors) {
      if (constant.contains(tensor.unsafeGetTensorImpl())) continue;
      places.push_back(&tensor);
      live.push_back(tensor.detach());
    }
    std::vector<Tensor> dense = to_host(live);
    for (std::size_t i = 0; i < live.size(); ++i)
      *places[i] = compact_copy(live[i], std::exchange(dense[i], {}));
  }
  return files;
}

void forget_best_score(TensorFiles& snapshot, const GraphFlow& flow) {
  for (const GraphNode& node : flow.nodes) {
    if (node.spec->role != Role::checkpoint) continue;
    std::erase_if(snapshot[observers_file],
                  [&](const auto& tensor) { return tensor.first.starts_with(node.name + "."); });
  }
}

std::map<std::string, Mismatch> restore_snapshot(Session& session, const BuiltFlow& flow,
                                                 const TensorFiles& snapshot) {
  const TensorMap nothing;
  const auto stored = [&](const std::string& file) -> const TensorMap& {
    const auto found = snapshot.find(file);
    return found == snapshot.end() ? nothing : found->second;
  };
  for (const auto& optimizer : session.optimizers()) {
    optimizer->expect(stored(optimizer_file(*optimizer)));
  }
  TensorFiles live = live_tensors(session, flow);
  for (const auto& [file, tensors] : snapshot) live.try_emplace(file);

  std::map<std::string, Mismatch> mismatches;
  for (const auto& [file, tensors] : live) {
    Mismatch mismatch = copy_matching(stored(file), tensors);
    if (mismatch.any() && file != observers_file) mismatches.emplace(file, std::move(mismatch));
  }
  return mismatches;
}

}  // namespace flowrun
