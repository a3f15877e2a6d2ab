#include "runtime/ranks/values.h"

#include <ATen/ATen.h>

#include <nlohmann/json.hpp>

#include "runtime/ranks/ranks.h"

namespace flowrun {
namespace {

/// One element for each item, from each rank's list for its own.
template <class Element>
std::vector<Element> in_batch_order(const std::vector<Element>& own, const BatchShare& share) {
  const std::vector<nlohmann::json> lists = share.ranks().exchange(own);
  std::vector<std::size_t> taken(lists.size());
  std::vector<Element> whole;
  for (const int owner : share.owners())
    whole.push_back(lists[owner].at(taken[owner]++).template get<Element>());
  return whole;
}

Value whole_tensor(const Value& value, const BatchShare& share) {
  const Tensor own = value.tensor();
  const Tensor whole = share.whole_rows(own, value.item_axis());
  if (!value.is_audio()) return whole;
  AudioInfo audio{.rate = value.audio().rate};
  if (own.dim() == 3 && whole.size(0) == std::ssize(share.owners())) {
    std::vector<std::int64_t> lengths = value.audio().lengths;
    lengths.resize(own.size(0), own.size(-1));
    audio.lengths = in_batch_order(lengths, share);
    if (std::ranges::min(audio.lengths) == own.size(-1)) audio.lengths.clear();
  }
  return {whole, audio};
}

}  // namespace

Value whole_batch(const Value& value, const BatchShare& share) {
  if (!value.holds_items()) return value.along_items(Value::no_axis);
  if (value.is_tensor()) return whole_tensor(value, share);
  Value::List whole;
  if (value.item_axis() == Value::no_axis) {
    for (const Value& element : value.list()) whole.push_back(whole_batch(element, share));
    return whole;
  }
  std::vector<std::string> texts;
  for (const Value& element : value.list())
    texts.push_back(element.is_text() ? element.text() : element.describe());
  for (std::string& text : in_batch_order(texts, share)) whole.emplace_back(std::move(text));
  return whole;
}

Value result_of_items(const Value& value, const BatchShare& share) {
  if (value.is_list()) {
    Value::List results;
    for (const Value& element : value.list()) results.push_back(result_of_items(element, share));
    return Value(std::move(results)).along_items(value.item_axis());
  }
  if (value.is_scalar() && value.literal().is<double>())
    return share.mean(at::scalar_tensor(value.number(), at::kDouble)).item<double>();
  if (!value.is_tensor() || value.holds_items()) return value;
  const Tensor tensor = value.tensor();
  if (tensor.dim() > 0) return value.along_items(0);
  return tensor.is_floating_point() ? Value(share.mean(tensor)) : value;
}

double number_of_lead(double number, Ranks& ranks) {
  if (!ranks.grouped()) return number;
  const Tensor shared = at::scalar_tensor(number, at::kDouble);
  ranks.copy_from_lead(shared);
  return shared.item<double>();
}

}  // namespace flowrun
