#include "runtime/state/run_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/plan/influence.h"
#include "core/read/table.h"
#include "core/text.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/session.h"
#include "runtime/files.h"
#include "runtime/state/snapshot.h"
#include "runtime/store/command_file.h"
#include "runtime/store/data_index.h"
#include "runtime/store/run_lock.h"
#include "runtime/store/settings.h"

namespace flowrun {

RunStore::RunStore(Session& session, const BuiltFlow& flow, const WeightPlan& plan)
    : session_(&session),
      flow_(&flow),
      checkpoints_(session.folder()),
      sources_(session, flow.declared(), plan),
      newest_{.step = -1,
              .flow = flow.declared().name,
              .settings = session.graph().settings,
              .frozen = session.frozen_models()} {
  for (const auto& [name, built] : session.flows()) {
    if (built->source() != nullptr)
      newest_.data[name] = data_.emplace(name, *built->source()).first->second.fingerprint();
  }
}

std::optional<DataProgress> RunStore::resume_or_start() {
  std::optional<Checkpoint> checkpoint =
      checkpoints_.read_newest([this](const std::string& message) { session_->warn(message); });
  if (checkpoint) return resume(std::move(*checkpoint));
  if (has_saved_before(session_->folder())) {
    throw InputError(fmt::format(
        "{} holds the metrics of a run whose checkpoints are gone. Put them back, or start a new "
        "run with another --out",
        printable(session_->folder().string())));
  }
  sources_.start();
  return std::nullopt;
}

std::optional<DataProgress> RunStore::go_back_to(std::int64_t most_steps) {
  if (const std::filesystem::path& from = session_->settings().from; !from.empty())
    return resume(read_checkpoint(from));
  std::vector<std::int64_t> steps = checkpoints_.steps();
  std::erase_if(steps, [&](std::int64_t step) { return step > most_steps; });
  if (!steps.empty()) return resume(read_checkpoint(checkpoints_.path_of(steps.back())));
  // Other settings would show another run's step, so they are held against the newest checkpoint.
  if (const std::optional<Checkpoint> newest = checkpoints_.newest_manifest()) {
    std::vector<Change> changes =
        setting_changes(newest->settings, session_->graph(), newest_.flow);
    std::ranges::copy(data_changes(*newest), std::back_inserter(changes));
    report_or_refuse(changes, /*branches=*/false);
  }
  sources_.start();
  return std::nullopt;
}

DataProgress RunStore::resume(Checkpoint checkpoint) {
  std::vector<Change> changes =
      setting_changes(checkpoint.settings, session_->graph(), newest_.flow);
  if (checkpoint.flow != newest_.flow)
    changes.push_back({fmt::format("--flow: {} -> {}", printable(checkpoint.flow), newest_.flow)});
  sources_.compare(checkpoint, changes);
  const std::vector<Change> in_data = data_changes(checkpoint);
  changes.insert(changes.end(), in_data.begin(), in_data.end());
  branches_from_ = read_parent_file(session_->folder());
  if (branches_from_ && branches_from_->step != checkpoint.step) branches_from_.reset();
  // A recipe's stand-in data is no change that anyone has asked for.
  const bool means_its_data = in_data.empty() || session_->graph().fallback_params.empty();
  report_or_refuse(changes,
                   means_its_data && (branches_from_ || !session_->settings().from.empty()));

  take_over_best(checkpoint, std::ranges::any_of(changes, &Change::scores));
  best_ = best_score(checkpoint);
  restore(checkpoint);
  sources_.finish_resume(checkpoint);

  newest_.step = checkpoint.step;
  // An evaluation that is switched off for a while must still be told from another afterwards.
  newest_.data.merge(std::map(checkpoint.data));
  DataProgress progress = progress_of(checkpoint);
  if (std::ranges::count(in_data, newest_.flow, &Change::key) > 0) progress.bad_items.clear();
  return *(newest_.progress = progress);
}

std::vector<Change> RunStore::data_changes(const Checkpoint& before) const {
  const Influence steering = what_steers(session_->graph(), flow_->declared());
  const Influence scoring = what_scores(session_->graph(), flow_->declared());
  std::vector<Change> changes;
  for (const auto& [flow, data] : data_) {
    const auto was = before.data.find(flow);
    if (was == before.data.end()) continue;
    const auto details = data.changes_since(was->second, index_file(session_->folder(), flow));
    if (!details) continue;

    std::string what = fmt::format("the data of flow '{}': {} -> {} items", flow, was->second.items,
                                   data.fingerprint().items);
    for (const std::string& line : *details) what += "\n    " + line;
    if (details->empty()) what += ", other ones or in another order";
    changes.push_back({what, !steering.flows.contains(flow),
                       flow != newest_.flow && scoring.flows.contains(flow), flow});
  }
  return changes;
}

DataProgress RunStore::progress_of(const Checkpoint& checkpoint) const {
  if (checkpoint.progress) return *checkpoint.progress;

  // In format 1 the position follows from the step and from the batches as they were then.
  Epochs epochs = flow_->epochs();
  const GraphFlow& flow = flow_->declared();
  if (flow.batch >= 0 && checkpoint.data.contains(flow.name)) {
    const std::string batch = flow.name + "." + flow.nodes[flow.batch].name;
    const Setting* size = find_setting(checkpoint.settings, batch + ".size");
    if (const Literal was = size != nullptr ? value_of(*size) : Literal(); was.is<std::int64_t>())
      epochs = epochs.resized(checkpoint.data.at(flow.name).items, was.as<std::int64_t>());
  }
  return {.position = (epochs.steps() > 0 ? epochs : flow_->epochs()).position_of(checkpoint.step),
          .skipped_rows = std::numeric_limits<std::int64_t>::max()};
}

void RunStore::take_over_best(Checkpoint& checkpoint, bool scores_differ) {
  newest_.former_bests = checkpoint.former_bests;
  if (!scores_differ) {
    newest_.best_step = checkpoint.best_step;
    newest_.runners_up = checkpoint.runners_up;
    return;
  }
  forget_best_score(checkpoint.files, flow_->declared());
  if (!checkpoint.best_step) return;
  newest_.former_bests.push_back(*checkpoint.best_step);
  session_->console().say(fmt::format(
      "The validation has changed, so `best` is chosen anew. The best until now stays as {}",
      printable(checkpoints_.path_of(*checkpoint.best_step).string())));
}

void RunStore::report_or_refuse(const std::vector<Change>& changes, bool branches) const {
  if (changes.empty()) return;
  const bool harmless = std::ranges::all_of(changes, &Change::harmless);
  std::string list;
  for (const Change& change : changes) {
    list += "\n  " + change.what + (change.harmless && !harmless && !branches ? " (harmless)" : "");
  }
  if (branches) {
    session_->console().say("This differs from the parent:" + list);
    return;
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
  // One changed width misshapes hundreds of tensors, and again in the optimizer and the average.
  constexpr std::size_t most_listed = 3;
  bool any_misshapen = false;
  std::string list;
  for (const auto& [file, mismatch] : restore_snapshot(*session_, *flow_, checkpoint.files)) {
    if (sources_.models_to_start().contains(file)) continue;
    list += fmt::format("\n{}.safetensors:{}", printable(file), mismatch.str(most_listed));
    any_misshapen |= !mismatch.misshapen.empty();
  }
  if (list.empty()) return;
  if (any_misshapen || !(session_->settings().accept_changes || branches_from_)) {
    const std::string name =
        printable(branches_from_ ? branches_from_->checkpoint
                                 : checkpoints_.path_of(checkpoint.step).string());
    throw InputError(
        fmt::format("the checkpoint {0} does not fit this graph:{1}\nTo start a new run from the "
                    "weights that do fit, give {2} init={0} and init.partial=true",
                    name, list, branches_from_ ? "the graph without --from," : "another --out,"));
  }
  session_->console().warn("missing tensors start afresh, and unused ones are left behind:" + list);
}

void RunStore::open() {
  const std::filesystem::path& folder = session_->folder();
  const bool resumed = newest_.step >= 0;
  if (resumed) checkpoints_.roll_back_to(newest_);
  replace_file(folder / "graph.toml", session_->graph().resolved_toml);
  write_command_file(folder, session_->graph());
  keep_metrics_up_to(folder / metrics_file_name, newest_.step);
  session_->skipped().open(folder, newest_.progress.value_or(DataProgress{}).skipped_rows);
  session_->skipped().create();
  for (const auto& [flow, data] : data_) data.write(index_file(folder, flow));
  record_facts();
}

void RunStore::record_facts() {
  newest_.sources = sources_.digests();
  newest_.facts = session_->lineage().facts;
  for (const Literal::Entry& param : entries_of(&session_->graph().length_params))
    newest_.facts[length_fact][param.key] = printable(param.value.str());

  // The rehearsal has read some of the files.
  std::map<std::string, std::string> made_with = session_->provenance().makers_of_files();
  for (const std::string& model : what_steers(session_->graph(), flow_->declared()).models) {
    if (newest_.frozen.contains(model)) made_with[model] = session_->provenance().identity(model);
  }
  if (!made_with.empty()) newest_.facts[made_with_fact] = made_with;
}

void RunStore::save(DataProgress progress, std::optional<TensorFiles> snapshot) {
  CheckpointRequest& request = session_->checkpoint_request();
  request.due = false;
  const std::int64_t step = progress.position.step;
  if (step == newest_.step) return;

  newest_.progress = std::move(progress);
  newest_.step = step;
  std::vector<std::int64_t>& runners_up = newest_.runners_up;
  if (std::exchange(request.best, false)) {
    if (newest_.best_step) runners_up.push_back(*newest_.best_step);
    newest_.best_step = step;
  }
  while (std::ssize(runners_up) >= request.keep_best) runners_up.erase(runners_up.begin());

  // At most one snapshot waits in memory.
  Profile& profile = session_->profile();
  const Working working(profile, profile.account(newest_.flow, "(saving)", Lane::step), step - 1);
  session_->background().wait_for(writing_job_);
  const auto checkpoint = std::make_shared<Checkpoint>(newest_);
  checkpoint->files = snapshot ? std::move(*snapshot) : take_snapshot(*session_, *flow_);
  best_ = best_score(*checkpoint);
  const auto write = [checkpoint, checkpoints = checkpoints_, keep = request.keep,
                      folder = session_->folder()] {
    // A checkpoint must never be ahead of the metrics on the disk.
    sync_path(folder / metrics_file_name);
    checkpoints.add(*checkpoint, keep);
    note_first_save(folder);
  };
  writing_job_ = session_->in_background(newest_.flow, "(saving)", write);
}

std::filesystem::path RunStore::newest_path() const { return checkpoints_.path_of(newest_.step); }

}  // namespace flowrun
