#include "runtime/dashboard/event_codec.h"

#include <chrono>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <stdexcept>

namespace flowrun {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

// Field numbers, by message.
namespace event_field {
enum : std::uint32_t { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
}
namespace value_field {
enum : std::uint32_t {
  tag = 1,
  number = 2,
  image = 4,
  histogram = 5,
  audio = 6,
  tensor = 8,
  metadata = 9
};
}
namespace image_field {
enum : std::uint32_t { height = 1, width, colorspace, png };
}
namespace audio_field {
// TensorBoard has no `source`, and passes over it.
enum : std::uint32_t {
  rate = 1,
  channels = 2,
  frames = 3,
  wav = 4,
  content_type = 5,
  source = 100
};
}  // namespace audio_field
namespace histogram_field {
enum : std::uint32_t { min = 1, max, count, sum, squares, right_edges, counts };
}
namespace tensor_field {
enum : std::uint32_t { type = 1, strings = 8 };
}
/// Summary.value, SessionLog.status, SummaryMetadata.plugin_data and PluginData.plugin_name.
constexpr std::uint32_t first_field = 1;

void write_event_head(pbf_writer& event, std::int64_t step) {
  const std::chrono::duration<double> time = std::chrono::system_clock::now().time_since_epoch();
  event.add_double(event_field::wall_time, time.count());
  event.add_int64(event_field::step, step);
}

void write_content(pbf_writer& value, double number) {
  value.add_float(value_field::number, static_cast<float>(number));
}

void write_content(pbf_writer& value, const Markdown& markdown) {
  constexpr int string_type = 7;
  {
    pbf_writer tensor(value, value_field::tensor);
    tensor.add_enum(tensor_field::type, string_type);
    tensor.add_bytes(tensor_field::strings, markdown.text);
  }
  pbf_writer metadata(value, value_field::metadata);
  pbf_writer(metadata, first_field).add_string(first_field, "text");
}

void write_content(pbf_writer& value, const SoundClip& clip) {
  pbf_writer audio(value, value_field::audio);
  audio.add_float(audio_field::rate, static_cast<float>(clip.rate));
  audio.add_int64(audio_field::channels, clip.channels);
  audio.add_int64(audio_field::frames, clip.frames);
  audio.add_bytes(audio_field::wav, clip.wav);
  audio.add_string(audio_field::content_type, "audio/wav");
  if (!clip.source.empty()) audio.add_bytes(audio_field::source, clip.source);
}

void write_content(pbf_writer& value, const Picture& picture) {
  constexpr int rgb = 3;
  pbf_writer image(value, value_field::image);
  image.add_int64(image_field::height, picture.height);
  image.add_int64(image_field::width, picture.width);
  image.add_int32(image_field::colorspace, rgb);
  image.add_bytes(image_field::png, picture.png);
}

void write_content(pbf_writer& value, const Histogram& histogram) {
  // The format has only right edges, so an empty bin comes first to carry the left one.
  std::vector<double> counts = histogram.counts;
  counts.insert(counts.begin(), 0);
  pbf_writer out(value, value_field::histogram);
  out.add_double(histogram_field::min, histogram.min);
  out.add_double(histogram_field::max, histogram.max);
  out.add_double(histogram_field::count, std::reduce(counts.begin(), counts.end()));
  out.add_double(histogram_field::sum, histogram.sum);
  out.add_double(histogram_field::squares, histogram.squares);
  out.add_packed_double(histogram_field::right_edges, histogram.edges.begin(),
                        histogram.edges.end());
  out.add_packed_double(histogram_field::counts, counts.begin(), counts.end());
}

/// The message, positioned at that field.
pbf_reader at_field(pbf_reader message, std::uint32_t field) {
  if (!message.next(field)) throw std::runtime_error("an event lacks a field");
  return message;
}

std::vector<double> read_doubles(pbf_reader field) {
  const auto packed = field.get_packed_double();
  return {packed.begin(), packed.end()};
}

Histogram read_histogram(const pbf_reader& message) {
  Histogram histogram{.min = at_field(message, histogram_field::min).get_double(),
                      .max = at_field(message, histogram_field::max).get_double(),
                      .sum = at_field(message, histogram_field::sum).get_double(),
                      .squares = at_field(message, histogram_field::squares).get_double(),
                      .edges = read_doubles(at_field(message, histogram_field::right_edges)),
                      .counts = read_doubles(at_field(message, histogram_field::counts))};
  if (!histogram.counts.empty()) histogram.counts.erase(histogram.counts.begin());
  return histogram;
}

/// `value` is positioned at the field that follows the tag.
Summary::Content read_content(pbf_reader& value) {
  const std::uint32_t kind = value.tag();
  if (kind == value_field::number) return double{value.get_float()};
  const pbf_reader message = value.get_message();
  if (kind == value_field::histogram) return read_histogram(message);
  if (kind == value_field::image) {
    return Picture{.png = at_field(message, image_field::png).get_bytes(),
                   .width = at_field(message, image_field::width).get_int64(),
                   .height = at_field(message, image_field::height).get_int64()};
  }
  if (kind == value_field::audio) {
    pbf_reader source = message;
    return SoundClip{
        .wav = at_field(message, audio_field::wav).get_bytes(),
        .rate = static_cast<std::int64_t>(at_field(message, audio_field::rate).get_float()),
        .channels = at_field(message, audio_field::channels).get_int64(),
        .frames = at_field(message, audio_field::frames).get_int64(),
        .source = source.next(audio_field::source) ? source.get_bytes() : ""};
  }
  return Markdown{at_field(message, tensor_field::strings).get_bytes()};
}

}  // namespace

std::string encode_version_event() {
  std::string bytes;
  pbf_writer event(bytes);
  write_event_head(event, 0);
  event.add_string(event_field::file_version, "brain.Event:2");
  return bytes;
}

std::string encode_start_event(std::int64_t step) {
  constexpr int start = 1;
  std::string bytes;
  pbf_writer event(bytes);
  write_event_head(event, step);
  pbf_writer(event, event_field::session_log).add_enum(first_field, start);
  return bytes;
}

std::string encode_event(std::span<const Summary> summaries) {
  std::string bytes;
  pbf_writer event(bytes);
  write_event_head(event, summaries.front().step);
  pbf_writer values(event, event_field::summary);
  for (const Summary& summary : summaries) {
    pbf_writer value(values, first_field);
    value.add_string(value_field::tag, summary.tag);
    std::visit([&](const auto& content) { write_content(value, content); }, summary.content);
  }
  values.commit();
  return bytes;
}

DecodedEvent decode_event(std::string_view bytes) {
  pbf_reader event(bytes.data(), bytes.size());
  DecodedEvent decoded{.step = at_field(event, event_field::step).get_int64()};
  if (!event.next(event_field::summary)) return decoded;
  for (pbf_reader values = event.get_message(); values.next(first_field);) {
    pbf_reader value = at_field(values.get_message(), value_field::tag);
    std::string tag = value.get_string();
    if (!value.next()) continue;
    decoded.summaries.push_back({std::move(tag), decoded.step, read_content(value)});
  }
  return decoded;
}

}  // namespace flowrun
