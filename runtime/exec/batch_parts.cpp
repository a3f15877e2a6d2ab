#include "runtime/exec/batch_parts.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

/// What the items of one tensor of a batch must have in common, and what they may differ in.
struct ItemShape {
  std::string kind;
  std::int64_t length = 0;     ///< Of the last axis, if the items have one.
  std::int64_t time_axis = 0;  ///< From the end; 0 if no item has padding.
  at::ScalarType type = at::kFloat;
};

/// What a rank tells the others.
struct BatchPart {
  std::vector<std::int64_t> slots;
  std::vector<std::string> sources;
  std::vector<std::tuple<std::int64_t, std::string, std::string>> bad_items;
  std::vector<std::string> warnings;
  std::vector<ItemShape> shapes;
  std::string error;
  bool bad_input = false;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ItemShape, kind, length, time_axis, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchPart, slots, sources, bad_items, warnings, shapes, error,
                                   bad_input)

void list_shapes(const Value& value, std::vector<ItemShape>& shapes) {
  if (value.is_list()) {
    for (const Value& element : value.list()) list_shapes(element, shapes);
  } else if (value.is_tensor() && value.tensor().dim() == 1) {
    shapes.push_back({.kind = "numbers", .type = value.tensor().scalar_type()});
  } else if (value.is_tensor()) {
    const Tensor tensor = value.tensor();
    std::string kind = "[";
    for (std::int64_t axis = 1; axis + 1 < tensor.dim(); ++axis)
      kind += fmt::format("{}, ", tensor.size(axis));
    kind += value.is_audio() ? fmt::format("...] at {} Hz", value.audio().rate) : "...]";
    shapes.push_back({kind, tensor.size(-1),
                      value.padded() ? value.lengths().axis() - tensor.dim() : 0,
                      tensor.scalar_type()});
  }
}

BatchPart part_of(const Batch& batch) {
  BatchPart part{.slots = batch.slots, .sources = batch.sources, .warnings = batch.warnings};
  for (const BadItemRecord& bad : batch.bad_items)
    part.bad_items.emplace_back(bad.slot, bad.source, bad.reason);
  list_shapes(batch.outputs, part.shapes);
  try {
    if (batch.error) std::rethrow_exception(batch.error);
  } catch (const std::exception& error) {
    part.error = plain_message(error);
    part.bad_input = exit_status_of(error) == 2;
  }
  return part;
}

void merge_troubles(const std::vector<BatchPart>& parts, Batch& batch) {
  batch.bad_items.clear();
  batch.warnings.clear();
  batch.error = nullptr;
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    const BatchPart& part = parts[rank];
    for (const auto& [slot, source, reason] : part.bad_items)
      batch.bad_items.push_back({source, reason, slot});
    batch.warnings.insert(batch.warnings.end(), part.warnings.begin(), part.warnings.end());
    if (batch.error || part.error.empty()) continue;
    batch.error = std::make_exception_ptr(
        NodeError(fmt::format("rank {}: {}", rank, part.error), part.bad_input));
  }
  std::ranges::stable_sort(batch.bad_items, {}, &BadItemRecord::slot);
}

/// Returns the rank of each item.
std::vector<int> merge_items(const std::vector<BatchPart>& parts, Batch& batch) {
  std::map<std::int64_t, std::pair<int, std::string>> by_slot;
  for (int rank = 0; rank < std::ssize(parts); ++rank) {
    for (std::size_t i = 0; i < parts[rank].sources.size(); ++i)
      by_slot[parts[rank].slots[i]] = {rank, parts[rank].sources[i]};
  }
  std::vector<int> owners;
  batch.slots.clear();
  batch.sources.clear();
  for (const auto& [slot, item] : by_slot) {
    batch.slots.push_back(slot);
    owners.push_back(item.first);
    batch.sources.push_back(item.second);
  }
  return owners;
}

void widen(ItemShape& shape, const ItemShape& other) {
  shape.time_axis = shape.length != other.length ? -1 : std::min(shape.time_axis, other.time_axis);
  shape.length = std::max(shape.length, other.length);
  shape.type = at::promote_types(shape.type, other.type);
}

std::vector<ItemShape> widest_shapes(const std::vector<BatchPart>& parts, const GraphFlow& flow) {
  std::optional<std::vector<ItemShape>> widest;
  for (const BatchPart& part : parts) {
    if (part.sources.empty()) continue;
    if (!widest) widest = part.shapes;
    const auto [ours, theirs] =
        std::ranges::mismatch(*widest, part.shapes, {}, &ItemShape::kind, &ItemShape::kind);
    if (ours != widest->end() || theirs != part.shapes.end()) {
      throw InputError(fmt::format(
          "{} cannot batch items that are {} on one rank and {} on another; only the last axis may "
          "differ, so mix and resample above it",
          describe_node(flow, flow.nodes[flow.batch]),
          ours != widest->end() ? ours->kind : "absent",
          theirs != part.shapes.end() ? theirs->kind : "absent"));
    }
    for (std::size_t i = 0; i < widest->size(); ++i) widen((*widest)[i], part.shapes[i]);
  }
  return *widest;
}

/// Pads and marks one output after another.
struct PartFitter {
  Value operator()(const Value& value) {
    if (value.is_scalar()) return Value(items).along_items(0);
    if (value.is_tensor()) return padded(value).along_items(0);
    if (!value.is_list() || value.on_host()) return value.along_items(0);
    Value::List fitted;
    for (const Value& element : value.list()) fitted.push_back((*this)(element));
    return fitted;
  }

  Value padded(const Value& value) {
    const ItemShape& shape = shapes.at(next++);
    const Tensor tensor = value.tensor().to(shape.type);
    if (shape.time_axis == 0) return value.with(tensor);
    return value.with(at::constant_pad_nd(tensor, {0, shape.length - tensor.size(-1)}, padding))
        .with_lengths(value.padded() ? value.lengths() : Lengths::full(tensor, shape.time_axis));
  }

  std::vector<ItemShape> shapes;
  std::int64_t items;
  double padding;
  std::size_t next = 0;
};

/// For a rank whose own items were all bad.
void load_stand_in(Batch& batch, const BuiltFlow& flow, const Pass& pass, std::int64_t step) {
  const std::vector<Item> items = flow.items_of(step);
  const Item& first = *std::ranges::find(items, batch.slots.front(), &Item::slot);
  Batch copy = BatchWork(flow, pass, step, {first}).run_serially();
  if (copy.error) std::rethrow_exception(copy.error);
  if (copy.sources.empty()) {
    throw InputError(fmt::format("{} is usable on another rank, but not on this one",
                                 printable(batch.sources.front())));
  }
  batch.outputs = copy.upload.take();
  batch.piece = copy.piece;
}

}  // namespace

void shard_batch(Batch& batch, const BuiltFlow& flow, const Pass& pass, std::int64_t step) {
  Ranks& ranks = pass.session->ranks();
  const bool has_outputs = !batch.sources.empty();
  std::vector<BatchPart> parts = nlohmann::json(ranks.all_gather(part_of(batch)));
  if (flow.ranks_work_apart()) {
    merge_troubles(parts, batch);
    return;
  }
  // A stand-in's item is rank 0's to report, but its failure must stop the job.
  for (std::size_t rank = flow.items_of(step).size(); rank < parts.size(); ++rank)
    parts[rank] = {.error = parts[rank].error, .bad_input = parts[rank].bad_input};
  merge_troubles(parts, batch);
  std::vector<int> owners = merge_items(parts, batch);
  if (batch.error || (pass.training && owners.size() < flow.items_of(step).size()))
    batch.sources.clear();
  if (batch.sources.empty()) return;

  PartFitter fit{widest_shapes(parts, flow.declared()), std::ssize(owners), flow.padding()};
  batch.share = BatchShare(ranks, std::move(owners));
  if (!has_outputs) load_stand_in(batch, flow, pass, step);
  for (Value& output : batch.outputs) output = fit(output);
}

}  // namespace flowrun
