#include "runtime/exec/joint_call.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "runtime/exec/session.h"

namespace flowrun {
namespace {

struct Part {
  const BuiltNode* node;
  std::vector<NamedValue> inputs;
};

/// The items that all its tensors have along their first axis; 0 if they do not.
std::int64_t items_of(const Part& part) {
  std::int64_t items = 0;
  for (const auto& [port, value] : part.inputs) {
    if (value.absent() || value.is_scalar()) continue;
    if (!value.is_tensor() || value.padded() || value.item_axis() > 0 || value.tensor().dim() == 0)
      return 0;
    if (items != 0 && value.tensor().size(0) != items) return 0;
    items = value.tensor().size(0);
  }
  return items;
}

std::int64_t rate_of(const Value& value) { return value.is_audio() ? value.audio().rate : 0; }

bool fit_together(const NamedValue& first, const NamedValue& second) {
  const Value& one = first.value;
  const Value& other = second.value;
  if (!one.is_tensor() || !other.is_tensor()) return one.describe() == other.describe();
  return one.item_axis() == other.item_axis() && one.tensor().dtype() == other.tensor().dtype() &&
         one.tensor().device() == other.tensor().device() &&
         one.tensor().sizes().slice(1) == other.tensor().sizes().slice(1) &&
         rate_of(one) == rate_of(other);
}

void call_as_one(const std::vector<Part>& parts, Frame& frame) {
  const BuiltNode& first = *parts.front().node;
  const at::AutoGradMode tape(first.declared().keeps_tape && !frame.pass().evaluation);
  std::vector<NamedValue> inputs = parts.front().inputs;
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    inputs[port].value = inputs[port].value.map([&](const Tensor& /*own*/) {
      std::vector<Tensor> all;
      for (const Part& part : parts) all.push_back(part.inputs[port].value.tensor());
      return at::cat(all);
    });
  }
  first.call(frame, std::move(inputs), /*due=*/true);
  const Value outputs = frame.values(first.index());
  std::int64_t begin = 0;
  for (const Part& part : parts) {
    const std::int64_t items = items_of(part);
    frame.set(part.node->index(),
              outputs.map([&](const Tensor& all) { return all.narrow(0, begin, items); }).list(),
              /*ran=*/true);
    begin += items;
  }
}

}  // namespace

void take_turns_jointly(const std::vector<const BuiltNode*>& nodes, Frame& frame) {
  std::vector<std::vector<Part>> groups;
  for (const BuiltNode* node : nodes) {
    if (!node->may_run(frame)) continue;
    Part part{node, node->read_wires(frame)};
    if (!node->are_enough(part.inputs)) continue;
    const auto group = std::ranges::find_if(groups, [&](const std::vector<Part>& others) {
      return items_of(part) > 0 && items_of(others.front()) > 0 &&
             std::ranges::equal(others.front().inputs, part.inputs, fit_together);
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(std::move(part));
  }
  for (const std::vector<Part>& parts : groups) {
    const auto& [first, inputs] = parts.front();
    first->report_activity(frame.session(), frame.step());
    const Working working(frame.session().profile(), first->account(), frame.step());
    if (parts.size() == 1) {
      first->call(frame, inputs, /*due=*/true);
    } else {
      call_as_one(parts, frame);
    }
  }
}

}  // namespace flowrun
