#include "runtime/store/data_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "core/text.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

/// Calls `take` with the index's text, in pieces that end at a line's end.
void visit_index(const Source& source, const std::function<void(std::string_view)>& take) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
  std::string piece;
  source.list([&](std::string_view name, std::string_view stamp) {
    piece.append(printable(name)).append("\t").append(printable(stamp)).append("\n");
    if (piece.size() >= piece_bytes) take(std::exchange(piece, {}));
  });
  take(piece);
}

template <class Visit>
void visit_entries(std::string_view text, Visit visit) {
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    const std::string_view line = text.substr(0, end);
    const std::size_t tab = std::min(line.find('\t'), line.size());
    visit(line.substr(0, tab), line.substr(tab));
  }
}

class NameTally {
 public:
  void add(std::string_view name) {
    constexpr std::size_t names_to_show = 5;
    if (count_++ < names_to_show) first_.emplace_back(printable(name));
  }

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
  visit_index(source, [&](std::string_view piece) { of_pieces += checksum_of(piece); });
  return {source.size(), checksum_of(of_pieces)};
}

void write_data_index(const std::filesystem::path& file, const Source& source) {
  std::filesystem::create_directories(file.parent_path());
  const std::filesystem::path partial = file.string() + ".partial";
  std::filesystem::remove(partial);
  visit_index(source, [&](std::string_view piece) { append_file(partial, piece); });
  std::filesystem::rename(partial, file);
}

std::vector<std::string> data_changes(const std::filesystem::path& file, const Source& source) {
  if (!std::filesystem::exists(file)) return {};
  const std::string stored = read_file(file);
  std::multimap<std::string_view, std::string_view> before;
  visit_entries(
      stored, [&](std::string_view name, std::string_view stamp) { before.emplace(name, stamp); });

  NameTally added;
  NameTally changed;
  NameTally removed;
  visit_index(source, [&](std::string_view piece) {
    visit_entries(piece, [&](std::string_view name, std::string_view stamp) {
      const auto found = before.lower_bound(name);
      if (found == before.end() || found->first != name) {
        added.add(name);
        return;
      }
      if (found->second != stamp) changed.add(name);
      before.erase(found);
    });
  });
  for (const auto& [name, stamp] : before) removed.add(name);

  std::vector<std::string> lines;
  added.report("added", lines);
  removed.report("removed", lines);
  changed.report("changed", lines);
  return lines;
}

}  // namespace flowrun
