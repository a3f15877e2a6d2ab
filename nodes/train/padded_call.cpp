#include "nodes/train/padded_call.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "nodes/train/batch_split.h"
#include "runtime/batch_share.h"
#include "runtime/errors.h"

namespace flowrun {
namespace {

void find_padded(const Value& value, Value::List& found) {
  if (value.padded() && value.lengths().axis() > 0) found.push_back(value);
  if (!value.is_list()) return;
  for (const Value& element : value.list()) find_padded(element, found);
}

Value::List padded_among(const std::vector<NamedValue>& inputs) {
  Value::List found;
  for (const NamedValue& input : inputs) find_padded(input.value, found);
  return found;
}

/// Statistics over time, and over the batch, are then nearly those of the items alone.
Value repeated_over_padding(const Value& value) {
  if (!value.padded()) return value;
  const Lengths& lengths = value.lengths();
  const Tensor tensor = value.tensor();
  const Tensor places = lengths.places(tensor).remainder(lengths.ends_beside(tensor).clamp_min(1));
  return value.with(lengths.gathered(tensor, places)).with_lengths({});
}

Value zeros_as_padding(const Value& value) {
  return value.padded() ? value.with(value.lengths().filled(value.tensor())) : value;
}

/// The lengths of an output that has the time axis of `input`, or a frame for each `hop` of it.
Lengths lengths_following(const Value& input, const Tensor& output, std::int64_t hop) {
  const Tensor like = input.tensor();
  const std::int64_t time = input.lengths().axis();
  const std::int64_t dims = output.dim();
  if (dims < std::min<std::int64_t>(like.dim(), 3) || output.size(0) != like.size(0)) return {};
  const auto along = [&](std::int64_t axis) {
    return Lengths::of_items(input.lengths().per_item(like.size(0)), dims, axis);
  };
  for (const std::int64_t axis : {time + dims - like.dim(), dims - 1, dims - 2}) {
    if (axis > 0 && output.size(axis) == like.size(time)) return along(axis);
  }
  if (hop > 0 && output.size(-1) == (like.size(time) + hop - 1) / hop)
    return along(-1).windowed(1, hop, 0);
  return {};
}

class PaddedCall {
 public:
  PaddedCall(Model& model, MethodCall& call, std::int64_t hop)
      : model_(model), call_(call), hop_(hop), share_(&call.share) {}

  /// One call with the inputs at their full length.
  Value::List at_full_length(std::vector<NamedValue> inputs, PaddingUse use, Random& random) {
    const Value leader = padded_among(inputs).front();
    for (NamedValue& input : inputs) {
      input.value = input.value.map_values(use == PaddingUse::repeated ? repeated_over_padding
                                                                       : zeros_as_padding);
    }
    const auto with_lengths = [&](const Value& output) {
      if (output.padded()) return zeros_as_padding(output);
      return zeros_as_padding(
          output.with_lengths(lengths_following(leader, output.tensor(), hop_)));
    };
    return Value(outputs_for(std::move(inputs), random)).map_values(with_lengths).list();
  }

  Value::List apart(const Value::List& padded) {
    const std::vector<ItemGroup> groups = groups_by_length(padded);
    const BatchShare& share = call_.share;
    std::vector<Value::List> results;
    Value::List full;
    // The ranks have different groups, so these calls must not talk to each other.
    share_ = &BatchShare::whole();
    for (const ItemGroup& group : groups) {
      Random random = call_.random.for_items(*share_).at(share.global_row(group.front()));
      results.push_back(for_group(group, padded.front(), random));
    }
    const auto is_full = [&](const Value& value) {
      const Tensor tensor = value.tensor();
      return tensor.size(0) == padded.front().tensor().size(0) &&
             value.lengths().per_item(tensor.size(0))[groups[0][0]] ==
                 tensor.size(value.lengths().axis());
    };
    full = std::ranges::all_of(padded, is_full) ? results.front() : shapes(padded.front());
    Value::List outputs;
    for (const Value& output : full) {
      Value::List parts;
      for (const Value::List& result : results) parts.push_back(result[outputs.size()]);
      outputs.push_back(join_groups(parts, groups, output));
    }
    agree_on_padding(outputs, share);
    return outputs;
  }

 private:
  Value::List outputs_for(std::vector<NamedValue> inputs, Random& random) {
    Ports ports(std::move(inputs), call_.ports.output_names());
    MethodCall part{call_.method, ports, call_.training, random, call_.stream, again_, *share_};
    model_.call(part);
    again_ = true;
    return std::move(ports.outputs());
  }

  [[nodiscard]] std::vector<NamedValue> inputs_of(const ItemGroup& group, const Value& leader,
                                                  bool cut) const {
    std::vector<NamedValue> inputs = call_.ports.inputs();
    for (NamedValue& input : inputs) input.value = items_of(input.value, group, leader, cut);
    return inputs;
  }

  /// A model may need a least length, a multiple of some hop, or one fixed length. It then gets the
  /// full one, filled as it is in training, and any other failure comes again there.
  Value::List for_group(const ItemGroup& group, const Value& leader, Random& random) {
    try {
      return outputs_for(inputs_of(group, leader, /*cut=*/true), random);
    } catch (const std::exception& error) {
      if (is_out_of_memory(error.what())) throw;
    }
    const PaddingUse use =
        model_.padding_use({call_.method, call_.ports, /*training=*/true, random});
    return at_full_length(inputs_of(group, leader, /*cut=*/false), use, random);
  }

  /// Outputs keep the sizes that the batch's full length gives, which other tensors have too.
  Value::List shapes(const Value& leader) {
    const at::NoGradGuard no_grad;
    Random random(0);
    return at_full_length(inputs_of({0}, leader, /*cut=*/false), PaddingUse::repeated, random);
  }

  Model& model_;
  MethodCall& call_;
  std::int64_t hop_;
  const BatchShare* share_;
  bool again_ = false;
};

}  // namespace

void call_without_padding(Model& model, MethodCall& call, std::int64_t hop) {
  const Value::List padded = padded_among(call.ports.inputs());
  if (padded.empty()) {
    model.call(call);
    return;
  }
  PaddedCall padded_call(model, call, hop);
  const PaddingUse use = model.padding_use(call);
  call.ports.outputs() = use == PaddingUse::apart
                             ? padded_call.apart(padded)
                             : padded_call.at_full_length(call.ports.inputs(), use, call.random);
}

}  // namespace flowrun
