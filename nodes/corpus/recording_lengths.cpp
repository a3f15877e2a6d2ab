#include "nodes/corpus/recording_lengths.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.h"
#include "nodes/audio/formats/decoder.h"
#include "nodes/io/names.h"
#include "nodes/io/segment.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

/// 0 for a bad file, which is named in its turn.
double seconds_of_recording(const std::string& path) {
  try {
    const AudioFormat format = open_audio(path)->format();
    return static_cast<double>(format.frames) / static_cast<double>(format.rate);
  } catch (const BadItem&) {
    return 0;
  } catch (const IoError& error) {
    throw IoError(printable(path) + ": " + error.what());
  }
}

/// Sets the `lengths` at these places of `rows`, whose files are of one format.
void estimate_lengths(const Listing& listing, const std::vector<std::uint32_t>& rows,
                      const std::vector<std::size_t>& places, std::vector<double>& lengths) {
  const std::size_t opened = std::min<std::size_t>(places.size(), 32);
  const auto bytes_at = [&](std::size_t place) {
    return static_cast<double>(listing.statuses()[rows[place]].size);
  };
  const auto sampled = [&](std::size_t i) { return places[i * places.size() / opened]; };
  std::vector<double> measured(opened);
  tbb::parallel_for(std::size_t{0}, opened, [&](std::size_t i) {
    measured[i] = seconds_of_recording(listing.file(rows[sampled(i)]));
  });
  double seconds = 0;
  double bytes = 0;
  for (std::size_t i = 0; i < opened; ++i) {
    seconds += measured[i];
    if (measured[i] > 0) bytes += bytes_at(sampled(i));
  }
  for (const std::size_t place : places)
    lengths[place] = bytes_at(place) * seconds / std::max(bytes, 1.0);
  for (std::size_t i = 0; i < opened; ++i) lengths[sampled(i)] = measured[i];
}

}  // namespace

std::vector<std::int64_t> turns_by_length(const Listing& listing,
                                          const std::vector<std::uint32_t>& rows, double seconds) {
  constexpr double longest = 1e6;
  const auto segment_at = [&](std::size_t place) {
    return parse_segment_mark(listing.files.segment(rows[place])).value_or(Segment{});
  };
  std::vector<double> lengths(rows.size());
  std::map<std::string, std::vector<std::size_t>> by_format;
  for (std::size_t place = 0; place < rows.size(); ++place) {
    if (listing.statuses()[rows[place]].size == FileStatus::missing) continue;
    lengths[place] = segment_at(place).end;
    if (std::isinf(lengths[place]))
      by_format[lower_case(extension_of(listing.files.name(rows[place])))].push_back(place);
  }
  for (const auto& [format, places] : by_format) estimate_lengths(listing, rows, places, lengths);

  std::vector<std::int64_t> ends;
  std::int64_t turns = 0;
  for (std::size_t place = 0; place < rows.size(); ++place) {
    const double length = std::clamp(lengths[place] - segment_at(place).start, 0.0, longest);
    ends.push_back(turns += std::max<std::int64_t>(1, static_cast<std::int64_t>(length / seconds)));
  }
  if (turns == std::ssize(rows)) ends = {};
  return ends;
}

}  // namespace flowrun
