#include "runtime/dashboard/event_files.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "runtime/dashboard/event_codec.h"
#include "runtime/dashboard/records.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

constexpr std::string_view event_file_prefix = "events.out.tfevents.";

/// TensorBoard reads the files in the order of their names, which a clock could not guarantee.
std::string event_file_name(std::int64_t number) {
  return fmt::format("{}{:06}.flowrun", event_file_prefix, number);
}

/// By number, and without the event files of other programs.
std::map<std::int64_t, std::filesystem::path> own_event_files(const std::filesystem::path& folder) {
  std::map<std::int64_t, std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(event_file_prefix)) continue;
    int number = 0;
    std::from_chars(name.data() + event_file_prefix.size(), name.data() + name.size(), number);
    if (name == event_file_name(number)) files[number] = entry.path();
  }
  return files;
}

void keep_events_up_to(const std::filesystem::path& file, std::int64_t step,
                       const std::function<void(Summary)>& visit) {
  const std::uintmax_t kept = read_records(file, [&](std::string_view bytes) {
    DecodedEvent event = decode_event(bytes);
    if (event.step > step) return false;
    for (Summary& summary : event.summaries) visit(std::move(summary));
    return true;
  });
  // Even an empty file stays: a running TensorBoard would wait for it for ever.
  if (kept < std::filesystem::file_size(file)) std::filesystem::resize_file(file, kept);
}

}  // namespace

std::vector<std::filesystem::path> event_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& [number, file] : own_event_files(folder)) files.push_back(file);
  return files;
}

void read_events(const std::filesystem::path& folder, const std::function<void(Summary)>& visit) {
  for (const std::filesystem::path& file : event_files_in(folder)) {
    read_records(file, [&](std::string_view bytes) {
      for (Summary& summary : decode_event(bytes).summaries) visit(std::move(summary));
      return true;
    });
  }
}

void EventFiles::open(const std::filesystem::path& folder, std::int64_t step,
                      const std::function<void(Summary)>& visit) {
  const auto files = own_event_files(folder);
  for (const auto& [number, file] : files) keep_events_up_to(file, step, visit);
  file_ = folder / event_file_name(files.empty() ? 1 : files.rbegin()->first + 1);
  sound_ = true;
  append(encode_version_event());
}

void EventFiles::add(std::span<const Summary> summaries) {
  if (!summaries.empty()) append(encode_event(summaries));
}

void EventFiles::mark_start(std::int64_t step) { append(encode_start_event(step)); }

void EventFiles::append(const std::string& event) {
  if (!sound_) return;
  sound_ = false;
  append_file(file_, frame_record(event));
  sound_ = true;
}

}  // namespace flowrun
