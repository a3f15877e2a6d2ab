#include "runtime/expr/across_ranks.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/batch_share.h"

namespace flowrun {
namespace {

class CallAcrossRanks {
 public:
  CallAcrossRanks(Sharding rule, Value::List args, const PlainFunction& plain,
                  FunctionContext& context, const BatchShare& share)
      : rule_(rule), args_(std::move(args)), plain_(plain), context_(context), share_(share) {}

  Value result() {
    using enum Sharding;
    if (rule_ == fills_first) return shaped(args_[0]);
    if (rule_ == reshape) return shaped(args_[1]);
    if (rule_ == fills_third && args_.size() == 3) return shaped(args_[2]);
    if (std::ranges::none_of(args_, &Value::holds_items)) return of_counts();
    if (rule_ == concatenate || rule_ == stack) return joined();
    if (first().is_list()) return of_list();
    if (rule_ == elementwise || ((rule_ == minimum || rule_ == maximum) && args_.size() == 2))
      return on_each_rank();
    return first().holds_items() ? of_items() : on_gathered_batch();
  }

 private:
  Value of_items() {
    using enum Sharding;
    switch (rule_) {
      case length:
        return count();
      case mean:
      case sum:
        return added_up();
      case minimum:
      case maximum:
      case norm:
      case rms:
      case deviation:
        return statistic();
      case element:
      case along_axis:
      case chunk:
      case transpose:
        return rearranged();
      case fills_like:
        return drawn(axis());
      default:
        return on_gathered_batch();
    }
  }

  [[nodiscard]] bool is(Sharding rule) const { return rule_ == rule; }
  [[nodiscard]] const Value& first() const { return args_.front(); }
  [[nodiscard]] std::int64_t axis() const { return first().item_axis(); }
  [[nodiscard]] std::int64_t axis_argument(std::size_t place) const {
    return at::maybe_wrap_dim(args_[place].integer(), first().tensor().dim());
  }
  [[nodiscard]] Value plain() const { return plain_(args_); }

  Value on_gathered_batch() {
    for (Value& arg : args_) arg = gather_batch(arg, share_);
    return plain();
  }

  [[nodiscard]] Value of_counts() const {
    const Value result = plain();
    return result.is_scalar() ? result.along_items(0) : result;
  }

  Value of_list() {
    if (axis() != Value::no_axis) return on_gathered_batch();
    return is(Sharding::element) || is(Sharding::length) ? plain() : on_gathered_batch();
  }

  /// Only a first axis can be drawn in part.
  Value drawn(std::int64_t item_axis) {
    if (item_axis != 0) return on_gathered_batch();
    draw_for(share_);
    Value result = plain().along_items(0);
    draw_for(BatchShare::whole());
    return result;
  }

  void draw_for(const BatchShare& share) {
    context_.random = context_.random.for_items(share);
    context_.stream = context_.stream.for_items(share);
  }

  Value shaped(Value& shape) {
    const bool reshapes_items = is(Sharding::reshape) && first().holds_items();
    if (!shape.is_list() || shape.list().empty()) return on_gathered_batch();
    Value::List sizes = shape.list();
    const std::int64_t rows = sizes[0].integer();
    const bool counts_items = sizes[0].item_axis() != Value::no_axis && rows % whole_unit() == 0;
    if (reshapes_items) {
      const std::int64_t own = first().tensor().size(0);
      if (axis() != 0 || (own != own_items() && !share_.is_round_robin()))
        return on_gathered_batch();
      const bool keeps_items_apart = rows == share_.global_count(own) ||
                                     (rows == -1 && sizes.size() > 1 && rows_per_item(sizes) == 1);
      if (!keeps_items_apart) return on_gathered_batch();
    } else if (!counts_items || is(Sharding::reshape)) {
      return plain();
    }
    if (rows > 0) sizes[0] = share_.local_count(rows);
    shape = sizes;
    return drawn(0);
  }

  [[nodiscard]] std::int64_t own_items() const { return std::ssize(share_.places()); }

  /// The fewest rows that the ranks can share out as they do the batch.
  [[nodiscard]] std::int64_t own_unit() const { return share_.is_round_robin() ? 1 : own_items(); }
  [[nodiscard]] std::int64_t whole_unit() const { return share_.global_count(own_unit()); }

  [[nodiscard]] double rows_per_item(const Value::List& sizes) const {
    const Tensor own = first().tensor();
    auto rows = static_cast<double>(own.numel()) / static_cast<double>(own.size(0));
    for (std::size_t i = 1; i < sizes.size(); ++i) rows /= sizes[i].number();
    return rows;
  }

  [[nodiscard]] Value count() const {
    if ((args_.size() == 1 ? 0 : axis_argument(1)) != axis()) return plain();
    return Value(share_.global_count(first().tensor().size(axis()))).along_items(0);
  }

  Value added_up() {
    // How many items reach each frame is known only to all ranks together.
    if (args_.size() == 2 && axis_argument(1) == axis() && first().padded())
      return on_gathered_batch();
    if (args_.size() == 2 && axis_argument(1) != axis())
      return plain().along_items(axis() - (axis_argument(1) < axis() ? 1 : 0));
    return apply_spread(plain().tensor(), is(Sharding::mean) ? Spread::mean : Spread::sum, share_);
  }

  /// From one number for each row, which is all that the ranks exchange.
  Value statistic() {
    if (first().padded()) return on_gathered_batch();
    const Tensor own = first().tensor().movedim(axis(), 0);
    Tensor rows = own.reshape({own.size(0), -1});
    if (is(Sharding::minimum)) return share_.all_gather(rows.amin(1), 0).min();
    if (is(Sharding::maximum)) return share_.all_gather(rows.amax(1), 0).max();
    if (!rows.is_floating_point() && !rows.is_complex()) rows = rows.to(at::kFloat);
    if (is(Sharding::deviation)) rows = rows - share_.mean(rows.mean());
    const Tensor norm = share_.all_gather(at::linalg_vector_norm(rows, 2, {1}), 0).norm();
    const auto count = static_cast<double>(share_.global_count(rows.size(0)) * rows.size(1));
    return is(Sharding::norm) ? norm
                              : norm / std::sqrt(is(Sharding::deviation) ? count - 1 : count);
  }

  Value rearranged() {
    if (is(Sharding::transpose)) {
      const std::int64_t a = axis_argument(1);
      const std::int64_t b = axis_argument(2);
      return plain().along_items(axis() == a ? b : axis() == b ? a : axis());
    }
    const std::int64_t changed =
        is(Sharding::element) || is(Sharding::chunk) ? 0 : axis_argument(1);
    if (changed != axis()) return plain().along_items(axis() - (is(Sharding::element) ? 1 : 0));
    // Parts that are each shared out like the batch come apart on each rank.
    const std::int64_t units = first().tensor().size(changed) / own_unit();
    if (is(Sharding::chunk) && args_[1].integer() > 0 && units % args_[1].integer() == 0)
      return plain().along_items(0);
    return on_gathered_batch();
  }

  Value joined() {
    const Value::List parts = first().is_list() ? first().list() : Value::List{first()};
    const int item_axis = parts.front().item_axis();
    if (std::ranges::count(parts, item_axis, &Value::item_axis) != std::ssize(parts))
      return on_gathered_batch();
    const Value result = plain();
    const bool shifts = is(Sharding::stack) &&
                        at::maybe_wrap_dim(args_[1].integer(), result.tensor().dim()) <= item_axis;
    return result.along_items(item_axis + (shifts ? 1 : 0));
  }

  /// Broadcasting lines up the last axes, so the items' axis counts from the end here.
  Value on_each_rank() {
    const Value& leader = *std::ranges::find_if(args_, &Value::holds_items);
    if (!leader.is_tensor()) return on_gathered_batch();
    const std::int64_t from_end = leader.item_axis() - leader.tensor().dim();
    const std::int64_t all_gather = share_.global_count(leader.tensor().size(from_end));
    const auto lies_across = [&](const Value& arg) {
      return arg.holds_items() &&
             (!arg.is_tensor() || arg.item_axis() - arg.tensor().dim() != from_end);
    };
    if (std::ranges::any_of(args_, lies_across)) return on_gathered_batch();
    for (Value& arg : args_) {
      if (!arg.is_tensor() || arg.holds_items() || arg.tensor().dim() + from_end < 0) continue;
      if (arg.tensor().size(from_end) == all_gather)
        arg = local_part(arg, arg.tensor().dim() + from_end, share_);
    }
    const Value result = plain();
    return result.along_items(result.tensor().dim() + from_end);
  }

  Sharding rule_;
  Value::List args_;
  const PlainFunction& plain_;
  FunctionContext& context_;
  const BatchShare& share_;
};

}  // namespace

bool is_sharded(const Value& value) {
  return value.item_axis() != Value::no_axis ||
         (value.is_list() && std::ranges::any_of(value.list(), is_sharded));
}

Value call_across_ranks(Sharding rule, Value::List args, const PlainFunction& plain,
                        FunctionContext& context, const BatchShare& share) {
  if (std::ranges::any_of(args, &Value::holds_items)) args = beside_items(args, share).list();
  return CallAcrossRanks(rule, std::move(args), plain, context, share).result();
}

}  // namespace flowrun
