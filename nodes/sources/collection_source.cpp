#include "nodes/sources/collection_source.h"

#include <fmt/format.h>

#include "core/plan/needed.h"
#include "core/read/table.h"
#include "nodes/sources/files.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

void follow_lineage(const Lineage& lineage, SplitRule& rule) {
  rule.trained_on = lineage.trained_on;
  for (const nlohmann::json& key : lineage.recalled.value(held_out_fact, nlohmann::json())) {
    if (key.is_number_unsigned()) rule.held_before.insert(key.get<std::uint64_t>());
  }
}

/// The two sides of one split are apart by themselves.
bool is_other_side(const GraphNode& training, const GraphNode& evaluated) {
  const auto are_equal = [&](const char* option) {
    const Literal* ours = training.options.values.find(option);
    const Literal* theirs = evaluated.options.values.find(option);
    return (ours != nullptr ? ours->str() : "") == (theirs != nullptr ? theirs->str() : "");
  };
  return training.options.text("split") == "train" && evaluated.options.text("split") == "valid" &&
         std::ranges::all_of(std::array{"path", "valid_share", "split_by", "extensions", "pattern",
                                        "keep", "drop", "root", "seconds", "max_seconds"},
                             are_equal);
}

/// Also those that are switched off, so that switching one on changes no training data.
void add_evaluated(const NodeSetup& setup, const GraphFlow& flow, bool is_run,
                   CollectionRequest& request) {
  for (const GraphNode& node : flow.nodes) {
    for (const GraphFlow* other : flows_run_by(setup.graph, node)) {
      add_evaluated(setup, *other, is_run && !node.pruned, request);
      if (other->batch < 0) continue;
      const GraphNode& source = other->nodes.front();
      if (!lists_files(source) ||
          (source.options.has("split") && is_other_side(setup.node, source)))
        continue;
      CollectionRequest held = files_request(source);
      // Whoever trains on all files and switches validation off wants none of them held out.
      const bool is_waived = node.pruned && request.split == CollectionRequest::Split::all &&
                             held.split == CollectionRequest::Split::valid;
      if (!held.keeps_apart || is_waived) continue;
      follow_lineage(setup.lineage, held.split_rule);
      held.limit.reset();
      held.unique_names = false;
      if (source.spec == setup.node.spec && held.split != CollectionRequest::Split::all)
        held.admit = request.admit;
      request.evaluated.push_back(std::make_shared<EvaluatedData>(
          EvaluatedData{other->name + "." + source.name, is_run && !node.pruned, std::move(held)}));
    }
  }
}

CollectionRequest within_the_run(const NodeSetup& setup, CollectionRequest request) {
  follow_lineage(setup.lineage, request.split_rule);
  if (setup.flow.trains && request.keeps_apart) add_evaluated(setup, setup.flow, true, request);
  return request;
}

}  // namespace

CollectionSource::CollectionSource(const NodeSetup& setup, CollectionRequest request)
    : request_(within_the_run(setup, std::move(request))),
      files_(request_),
      max_bad_share_(setup.options.number("max_bad_share")) {
  for (const std::string& warning : files_.warnings()) setup.reporter.warn(warning);
  if (!setup.flow.trains) return;
  for (const std::string& note : files_.notes()) setup.reporter.say(note);
  if (!files_.held_keys().empty()) setup.lineage.facts[held_out_fact] = files_.held_keys();
}

void CollectionSource::yield_file(std::int64_t file, Call& call) const {
  call.item().source = files_.path(file);
  files_.check_exists(file);
  call.out("path", call.item().source);
  call.out("name", files_.name(file));
  if (request_.unique_names) call.out("unique_name", files_.unique_name(file));
  const std::vector<Literal> fields = files_.fields(file);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::string& name = request_.fields[i];
    if (!holds(call.output_names(), name)) continue;
    const bool is_path = holds(request_.path_fields, name);
    if (is_path && !fields[i].is<std::string>())
      throw BadItem(fmt::format("its field '{}' is {}, which is no path", name, fields[i].brief()));
    call.out(name, is_path ? Value(files_.path_beside(file, fields[i].as<std::string>()))
                           : Value(fields[i]));
  }
}

}  // namespace flowrun
