#include "runtime/store/data_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <iterator>
#include <map>

#include "core/text.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

/// Calls `take` with a line for each entry, in pieces that end at a line's end.
void visit_index(const Source& source, const std::vector<Source::Content>& contents,
                 const std::function<void(std::string_view)>& take) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
  std::string piece;
  auto content = contents.begin();
  source.list([&](std::string_view name, std::string_view stamp) {
    piece.append(printable(name)).append("\t").append(printable(stamp));
    if (content != contents.end()) {
      const auto [size, digest, time] = *content++;
      fmt::format_to(std::back_inserter(piece), "\t{}\t{:x}\t{:x}", size, digest, time);
    }
    piece.append("\n");
    if (piece.size() >= piece_bytes) take(std::exchange(piece, {}));
  });
  take(piece);
}

/// What a line does not have is empty.
struct IndexEntry {
  std::string_view stamp;
  std::string_view size;
  std::string_view digest;
  std::string_view time;

  [[nodiscard]] bool differs_from(const IndexEntry& other) const {
    return stamp != other.stamp || (!size.empty() && !other.size.empty() && size != other.size) ||
           known_and_unequal(digest, other.digest);
  }

  static bool known_and_unequal(std::string_view one, std::string_view other) {
    return !one.empty() && !other.empty() && one != "0" && other != "0" && one != other;
  }
};

template <class Visit>
void visit_entries(std::string_view text, Visit visit) {
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    std::string_view line = text.substr(0, end);
    std::array<std::string_view, 5> cells;
    for (std::string_view& cell : cells) {
      cell = line.substr(0, line.find('\t'));
      line.remove_prefix(std::min(cell.size() + 1, line.size()));
    }
    visit(cells[0], IndexEntry{cells[1], cells[2], cells[3], cells[4]});
  }
}

class NameTally {
 public:
  void add(std::string_view name) {
    constexpr std::size_t names_to_show = 5;
    if (count_++ < names_to_show) first_.emplace_back(printable(name));
  }

  [[nodiscard]] std::int64_t count() const { return static_cast<std::int64_t>(count_); }

  void report(std::string_view what, std::vector<std::string>& lines) const {
    if (count_ == 0) return;
    lines.push_back(fmt::format("{} {}: {}{}", count_, what, fmt::join(first_, ", "),
                                count_ > first_.size() ? ", ..." : ""));
  }

 private:
  std::size_t count_ = 0;
  std::vector<std::string> first_;
};

}  // namespace

DataFingerprint fingerprint_of(const Source& source) {
  std::string of_pieces;
  visit_index(source, {}, [&](std::string_view piece) { of_pieces += checksum_of(piece); });
  return {source.size(), checksum_of(of_pieces)};
}

std::filesystem::path index_file(const std::filesystem::path& run, const std::string& flow) {
  return run / "index" / (flow + ".tsv");
}

DataIndex::DataIndex(const Source& source)
    : source_(&source), contents_(source.contents()), fingerprint_(fingerprint_of(source)) {
  // Without the times, since equal runs give equal checkpoints.
  std::string known;
  for (const Source::Content& content : contents_)
    fmt::format_to(std::back_inserter(known), "{} {:x} ", content.size, content.digest);
  fingerprint_.contents = checksum_of(known);
}

void DataIndex::visit_text(const std::function<void(std::string_view)>& take) const {
  visit_index(*source_, contents_, take);
}

void DataIndex::write(const std::filesystem::path& file) const {
  std::filesystem::create_directories(file.parent_path());
  const std::filesystem::path partial = file.string() + ".partial";
  std::filesystem::remove(partial);
  visit_text([&](std::string_view piece) { append_file(partial, piece); });
  std::filesystem::rename(partial, file);
}

bool DataIndex::is_written_in(std::string_view stored) const {
  bool same = true;
  visit_text([&](std::string_view piece) {
    same = same && stored.starts_with(piece);
    if (same) stored.remove_prefix(piece.size());
  });
  return same && stored.empty();
}

std::optional<std::vector<std::string>> DataIndex::changes_since(
    const DataFingerprint& before, const std::filesystem::path& file) const {
  const bool same = before.items == fingerprint_.items &&
                    before.checksum == fingerprint_.checksum &&
                    (before.contents.empty() || before.contents == fingerprint_.contents);
  const std::string stored = std::filesystem::exists(file) ? read_file(file) : "";
  if (stored.empty() || is_written_in(stored))
    return same ? std::nullopt : std::optional(std::vector<std::string>());

  std::multimap<std::string_view, IndexEntry> entries;
  visit_entries(stored, [&](std::string_view name, const IndexEntry& entry) {
    entries.emplace_hint(entries.end(), name, entry);
  });
  NameTally added;
  NameTally changed;
  NameTally touched;
  NameTally removed;
  std::int64_t timed = 0;
  visit_text([&](std::string_view piece) {
    visit_entries(piece, [&](std::string_view name, const IndexEntry& now) {
      const auto found = entries.lower_bound(name);
      if (found == entries.end() || found->first != name) {
        added.add(name);
        return;
      }
      timed += now.time != "0" ? 1 : 0;
      if (now.differs_from(found->second)) {
        changed.add(name);
      } else if (IndexEntry::known_and_unequal(now.time, found->second.time)) {
        touched.add(name);
      }
      entries.erase(found);
    });
  });
  for (const auto& [name, entry] : entries) removed.add(name);

  // Of a file that was read in part or not at all, the time must tell. If most files have a new
  // one, though, the collection was copied, and those that were read speak for all.
  const bool times_tell = 2 * touched.count() <= timed;
  if (same && (touched.count() == 0 || !times_tell)) return std::nullopt;
  std::vector<std::string> lines;
  added.report("added", lines);
  removed.report("removed", lines);
  changed.report("changed", lines);
  if (times_tell) touched.report("modified since, by their times", lines);
  return lines;
}

}  // namespace flowrun
