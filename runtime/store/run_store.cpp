#include "runtime/store/run_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "runtime/exec/built_flow.h"
#include "runtime/files.h"
#include "runtime/session.h"
#include "runtime/store/data_index.h"
#include "runtime/store/snapshot.h"
#include "runtime/weights/initial_weights.h"

namespace flowrun {

RunStore::RunStore(Session& session, const BuiltFlow& flow)
    : session_(&session),
      flow_(&flow),
      checkpoints_(session.folder()),
      newest_{.step = -1, .flow = flow.declared().name, .settings = session.graph().settings} {
  for (const auto& [name, built] : session.flows()) {
    if (built->source() != nullptr) newest_.data[name] = fingerprint_of(*built->source());
  }
}

std::optional<std::int64_t> RunStore::resume() {
  std::optional<Checkpoint> checkpoint =
      checkpoints_.read_newest([this](const std::string& message) { session_->warn(message); });
  if (!checkpoint) return std::nullopt;
  report_or_refuse(changes_since(*checkpoint));
  for (const GraphModel& model : session_->graph().models) {
    if (model.weights.empty() || checkpoint->files.contains(model.name)) continue;
    load_own_weights(*session_, model);
    for (const auto& [name, tensor] : session_->model(model.name).state())
      checkpoint->files[model.name][name] = tensor.detach().clone();
  }
  restore(*checkpoint);
  newest_.step = checkpoint->step;
  newest_.best_step = checkpoint->best_step;
  newest_.runners_up = checkpoint->runners_up;
  return checkpoint->step;
}

std::vector<Change> RunStore::changes_since(const Checkpoint& before) const {
  std::vector<Change> changes = setting_changes(before.settings, newest_.settings);
  if (before.flow != newest_.flow) {
    changes.push_back({fmt::format("--flow: {} -> {}", printable(before.flow), newest_.flow)});
  }
  for (const auto& [flow, data] : newest_.data) {
    const auto was = before.data.find(flow);
    if (was == before.data.end() || was->second == data) continue;
    std::string what =
        fmt::format("the data of flow '{}': {} -> {} items", flow, was->second.items, data.items);
    const auto details = data_changes(index_file(flow), *session_->flow(flow).source());
    for (const std::string& line : details) what += "\n    " + line;
    if (details.empty()) what += ", other ones or in another order";
    changes.push_back({what, /*harmless=*/flow != newest_.flow});
  }
  return changes;
}

void RunStore::report_or_refuse(const std::vector<Change>& changes) const {
  if (changes.empty()) return;
  const bool harmless = std::ranges::all_of(changes, &Change::harmless);
  std::string list;
  for (const Change& change : changes) {
    list += "\n  " + change.what + (change.harmless && !harmless ? " (harmless)" : "");
  }
  if (harmless || session_->settings().accept_changes) {
    session_->console().warn(
        fmt::format("resuming with {} changes:{}", harmless ? "harmless" : "accepted", list));
    return;
  }
  throw InputError(fmt::format(
      "{} holds a run that was started differently:{}\nUndo the changes, add --accept-changes to "
      "resume with them, or start a new run with another --out",
      printable(session_->folder().string()), list));
}

void RunStore::restore(const Checkpoint& checkpoint) const {
  bool any_misshapen = false;
  std::string list;
  for (const auto& [file, mismatch] : restore_snapshot(*session_, *flow_, checkpoint.files)) {
    list += fmt::format("\n{}.safetensors:{}", printable(file), mismatch.str());
    any_misshapen |= !mismatch.misshapen.empty();
  }
  if (list.empty()) return;
  if (any_misshapen || !session_->settings().accept_changes) {
    throw InputError(fmt::format(
        "the checkpoint {} does not fit this graph:{}\nTo start a new run from the weights that do "
        "fit, give another --out, init=THIS_RUN and init.partial=true",
        printable(checkpoints_.path_of(checkpoint.step).string()), list));
  }
  session_->console().warn("missing tensors start afresh, and unused ones are left behind:" + list);
}

void RunStore::open() {
  const std::filesystem::path& folder = session_->folder();
  const bool resumed = newest_.step >= 0;
  if (resumed) checkpoints_.roll_back_to(newest_);
  replace_file(folder / "graph.toml", session_->graph().resolved_toml);
  keep_metrics_up_to(folder / metrics_file_name, newest_.step);
  session_->skipped().open(folder, /*keep_rows=*/resumed);
  session_->skipped().create();
  for (const auto& [flow, data] : newest_.data) {
    write_data_index(index_file(flow), *session_->flow(flow).source());
  }
}

void RunStore::save(std::int64_t step) {
  CheckpointWish& wish = session_->checkpoint_wish();
  wish.due = false;
  if (step == newest_.step) return;
  newest_.step = step;
  std::vector<std::int64_t>& runners_up = newest_.runners_up;
  if (std::exchange(wish.best, false)) {
    if (newest_.best_step) runners_up.push_back(*newest_.best_step);
    newest_.best_step = step;
  }
  while (std::ssize(runners_up) >= wish.keep_best) runners_up.erase(runners_up.begin());

  // At most one snapshot waits in memory.
  Profile& profile = session_->profile();
  const Working working(profile, profile.account(newest_.flow, "(saving)", Lane::step), step - 1);
  session_->background().wait_for(writing_job_);
  const auto checkpoint = std::make_shared<Checkpoint>(newest_);
  checkpoint->files = take_snapshot(*session_, *flow_);
  writing_job_ = session_->in_background(newest_.flow, "(saving)",
                                         [checkpoint, checkpoints = checkpoints_, keep = wish.keep,
                                          metrics = session_->folder() / metrics_file_name] {
                                           // A checkpoint must never be ahead of the metrics on the
                                           // disk.
                                           sync_path(metrics);
                                           checkpoints.add(*checkpoint, keep);
                                         });
}

std::filesystem::path RunStore::newest_path() const { return checkpoints_.path_of(newest_.step); }

std::filesystem::path RunStore::index_file(const std::string& flow) const {
  return session_->folder() / "index" / (flow + ".tsv");
}

}  // namespace flowrun
