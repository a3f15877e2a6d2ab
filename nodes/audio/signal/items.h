#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/value.h"

// Audio on a wire is one item, [channels, samples], or a batch, [batch, channels, samples].
namespace flowrun {

/// The samples before the padding of each item. Throws unless `audio` has one of the two shapes.
std::vector<std::int64_t> valid_lengths(const Value& audio);

/// Each item as [channels, samples], without its padding.
std::vector<Tensor> valid_items(const Value& audio);

/// The same for audio that must be a single item.
Tensor valid_item(const Value& audio);

/// The audio with each item replaced by what `change` makes of it and its index, in the same shape.
Value changed_items(const Value& audio,
                    const std::function<Tensor(const Tensor&, std::size_t)>& change);

/// [channels, samples], cut or repeated to a length.
Tensor looped(const Tensor& samples, std::int64_t length);

/// One item of `length` samples: `samples`, then zeros that are recorded as padding.
Value padded_item(const Tensor& samples, std::int64_t length, AudioInfo info);

/// The whole number of samples nearest to a duration, and at least one.
std::int64_t samples_in(double seconds, std::int64_t rate);

/// The root of the mean square, in dB relative to full scale.
double level_db(const Tensor& samples);

}  // namespace flowrun
