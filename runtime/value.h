#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "core/literal.h"
#include "runtime/lengths.h"

namespace flowrun {

using TensorMap = std::map<std::string, Tensor>;

/// What travels with audio: [channels, samples] in the data lane, [batch, channels, samples] after.
struct AudioInfo {
  std::int64_t rate = 0;  ///< 0 for a value that is not audio.
  /// Samples before the padding starts, one for each item; empty when all are valid.
  std::vector<std::int64_t> lengths = {};
  /// The duration that was asked for, or 0. It lets crops from files of any rate resample to one
  /// length.
  double seconds = 0;
  /// The loudspeakers of more than two channels, as WAV's channel mask; 0 for separate tracks.
  std::uint32_t speakers = 0;
};

/// What a wire carries. Values are immutable: never change a tensor that came from one in place.
/// The typed readers throw std::invalid_argument, naming what the value is instead.
class Value {
 public:
  using List = std::vector<Value>;
  static constexpr int no_axis = -1;

  Value() = default;
  Value(bool value) : data_(value) {}
  Value(int value) : data_(std::int64_t{value}) {}
  Value(std::int64_t value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(const char* value) : data_(std::string(value)) {}
  Value(std::string value) : data_(std::move(value)) {}
  Value(List value) : data_(std::move(value)) {}
  Value(Tensor value, AudioInfo audio = {});
  Value(const std::vector<Tensor>& tensors);
  explicit Value(const Literal& literal);

  [[nodiscard]] bool absent() const { return data_.index() == 0; }
  [[nodiscard]] bool is_tensor() const { return std::holds_alternative<Tensor>(data_); }
  [[nodiscard]] bool is_list() const { return std::holds_alternative<List>(data_); }
  [[nodiscard]] bool is_text() const { return std::holds_alternative<std::string>(data_); }
  [[nodiscard]] bool is_audio() const { return audio_.rate > 0; }
  /// A tensor with `lengths`.
  [[nodiscard]] bool padded() const { return static_cast<bool>(lengths_); }
  /// A flag or a number on the host.
  [[nodiscard]] bool is_scalar() const;
  /// A host scalar, or a tensor with one element.
  [[nodiscard]] bool is_one_number() const;
  /// Holds no tensor, at any depth.
  [[nodiscard]] bool on_host() const;

  /// A host scalar becomes a tensor without dimensions.
  [[nodiscard]] Tensor tensor() const;
  /// The tensors of a list, or the one tensor.
  [[nodiscard]] std::vector<Tensor> tensors() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] const std::string& text() const;
  /// These three also read a one-element tensor, which waits for the device.
  [[nodiscard]] double number() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] bool truth() const;
  /// Throws unless the value is audio.
  [[nodiscard]] AudioInfo audio() const;
  /// Throws unless `on_host()`.
  [[nodiscard]] Literal literal() const;

  /// Where the padding starts, for audio and any other tensor.
  [[nodiscard]] const Lengths& lengths() const { return lengths_; }
  [[nodiscard]] Value with_lengths(Lengths lengths) const;

  /// Another tensor in this value's role: it keeps a rate, and lengths if they still fit.
  [[nodiscard]] Value with(Tensor tensor) const;
  /// The value with `change` applied to every tensor in it.
  [[nodiscard]] Value map(const std::function<Tensor(const Tensor&)>& change) const;
  /// The same for a `change` that takes and gives each tensor with its rate and lengths.
  [[nodiscard]] Value map_values(const std::function<Value(const Value&)>& change) const;

  /// With several ranks, the axis along which a tensor or a list holds only this rank's items.
  /// A host number that has one counts the whole batch's items.
  [[nodiscard]] int item_axis() const { return item_axis_; }
  [[nodiscard]] Value along_items(std::int64_t axis) const;
  /// It differs from rank to rank, at any depth.
  [[nodiscard]] bool holds_items() const;

  /// For messages: "audio [4, 1, 24000] at 24000 Hz", "the number 3".
  [[nodiscard]] std::string describe() const;

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, Tensor, List> data_;
  AudioInfo audio_;  ///< Without its lengths, which are in `lengths_`.
  Lengths lengths_;
  int item_axis_ = no_axis;
};

/// These keep the lengths of a tensor with padding.
Value transposed(const Value& value, std::int64_t a, std::int64_t b);
Value flattened(const Value& value);

/// Waits for the device.
bool all_finite(const Value& value);

}  // namespace flowrun
