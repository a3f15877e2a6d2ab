#include "nodes/corpus/twins.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <unordered_map>

#include "nodes/corpus/same_sound.h"
#include "nodes/io/input_file.h"
#include "nodes/io/names.h"
#include "nodes/io/recording.h"
#include "nodes/io/segment.h"
#include "runtime/digest.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

// Opening files takes time, so past these numbers only likelier pairs are looked into, or none.
constexpr std::size_t most_files_to_compare = 10'000;
constexpr std::size_t most_sounds_to_compare = 2000;
// Less than this is no recording, and many such files are alike.
constexpr std::int64_t least_telling_bytes = 64;

struct ListedFile {
  const Listing* listing;
  std::uint32_t row;

  [[nodiscard]] std::string_view name() const { return listing->files.name(row); }
  [[nodiscard]] std::string path() const { return listing->file(row); }
  [[nodiscard]] Segment segment() const {
    return parse_segment_mark(listing->files.segment(row)).value_or(Segment{});
  }
  [[nodiscard]] const FileStatus& status() const { return listing->statuses()[row]; }
};

/// Of a block from the middle, past any header. Empty for a file that cannot be read, which is
/// named as a bad one in its turn.
std::string digest_of_middle(const ListedFile& listed) {
  constexpr std::int64_t block = 4096;
  try {
    FileCursor file(InputFile::open(listed.path()));
    return digest_of(file.bytes_at(std::max<std::int64_t>(0, file.size() - block) / 2, block)) +
           std::to_string(file.size());
  } catch (const BadItem&) {
    return {};
  }
}

bool have_same_bytes(const ListedFile& one, const ListedFile& other) {
  constexpr std::int64_t block = 1 << 16;
  FileCursor first(InputFile::open(one.path()));
  FileCursor second(InputFile::open(other.path()));
  for (std::int64_t offset = 0; offset < first.size(); offset += block) {
    if (first.bytes_at(offset, block) != second.bytes_at(offset, block)) return false;
  }
  return true;
}

std::vector<std::string> digests_of_middles(const std::vector<ListedFile>& files) {
  std::vector<std::string> digests(files.size());
  tbb::parallel_for(std::size_t{0}, files.size(),
                    [&](std::size_t i) { digests[i] = digest_of_middle(files[i]); });
  return digests;
}

bool may_be_recoded(const ListedFile& one, const ListedFile& other) {
  if (std::min(one.status().size, other.status().size) < least_telling_bytes) return false;
  return has_extension(one.name(), audio_extensions()) ||
         (without_extension(one.name()) == without_extension(other.name()) &&
          lower_case(extension_of(one.name())) != lower_case(extension_of(other.name())));
}

class TwinSearch {
 public:
  TwinSearch(const ListedFiles& files, const std::vector<ListedFiles>& others)
      : is_twin(files.rows.size()), files_(&files) {
    for (const auto& [listing, rows] : others) {
      for (const std::uint32_t row : rows) {
        const ListedFile other{listing, row};
        by_recording_.emplace(recording_key(other.name()), other);
        if (other.status().inode != 0) by_inode_[other.status().inode].push_back(other.segment());
        if (other.status().size >= least_telling_bytes)
          by_size_[other.status().size].push_back(other);
      }
    }
    for (std::size_t i = 0; i < is_twin.size(); ++i) look_at(i);
    compare_bytes(of_same_size_.size() <= most_files_to_compare ? of_same_size_
                                                                : also_of_same_name_);
    compare_sounds();
  }

  std::vector<bool> is_twin;

 private:
  [[nodiscard]] ListedFile file_at(std::size_t i) const {
    return {files_->listing, files_->rows[i]};
  }

  void look_at(std::size_t i) {
    const ListedFile file = file_at(i);
    if (const auto same = by_inode_.find(file.status().inode); same != by_inode_.end()) {
      is_twin[i] = std::ranges::any_of(same->second, [own = file.segment()](const Segment& other) {
        return own.overlaps(other);
      });
      return;
    }
    const auto [first, last] = by_recording_.equal_range(recording_key(file.name()));
    // Where many files have one name, it tells nothing about any of them.
    constexpr std::size_t most_namesakes = 8;
    std::size_t namesakes = 0;
    for (auto other = first; other != last && !is_twin[i] && namesakes < most_namesakes;
         ++other, ++namesakes) {
      is_twin[i] = recording_of(file.path()) == recording_of(other->second.path());
      if (!is_twin[i] && namesakes_.size() < most_sounds_to_compare &&
          may_be_recoded(file, other->second))
        namesakes_.emplace_back(i, other->second);
    }
    if (is_twin[i] || !by_size_.contains(file.status().size)) return;
    of_same_size_.push_back(i);
    if (first != last && also_of_same_name_.size() < most_files_to_compare)
      also_of_same_name_.push_back(i);
  }

  void compare_bytes(const std::vector<std::size_t>& candidates) {
    std::vector<ListedFile> own;
    std::vector<ListedFile> others;
    for (const std::size_t i : candidates) {
      own.push_back(file_at(i));
      const auto alike = by_size_.extract(own.back().status().size);
      if (alike) others.insert(others.end(), alike.mapped().begin(), alike.mapped().end());
    }
    std::unordered_multimap<std::string, ListedFile> by_digest;
    const std::vector<std::string> of_others = digests_of_middles(others);
    for (std::size_t i = 0; i < others.size(); ++i) {
      if (!of_others[i].empty()) by_digest.emplace(of_others[i], others[i]);
    }
    const std::vector<std::string> of_own = digests_of_middles(own);
    for (std::size_t i = 0; i < own.size(); ++i) {
      const auto [first, last] = by_digest.equal_range(of_own[i]);
      is_twin[candidates[i]] = std::any_of(
          first, last, [&](const auto& other) { return have_same_bytes(own[i], other.second); });
    }
  }

  void compare_sounds() {
    std::erase_if(namesakes_, [&](const auto& pair) -> bool { return is_twin[pair.first]; });
    std::vector<char> same(namesakes_.size());
    tbb::parallel_for(std::size_t{0}, same.size(), [&](std::size_t pair) {
      const ListedFile file = file_at(namesakes_[pair].first);
      same[pair] = static_cast<char>(!has_extension(file.name(), audio_extensions()) ||
                                     sound_the_same(file.path(), namesakes_[pair].second.path()));
    });
    for (std::size_t pair = 0; pair < same.size(); ++pair) {
      if (same[pair] != 0) is_twin[namesakes_[pair].first] = true;
    }
  }

  const ListedFiles* files_;
  std::unordered_map<std::uint64_t, std::vector<Segment>> by_inode_;
  std::unordered_multimap<std::uint64_t, ListedFile> by_recording_;
  std::unordered_map<std::int64_t, std::vector<ListedFile>> by_size_;
  std::vector<std::size_t> of_same_size_;
  std::vector<std::size_t> also_of_same_name_;
  std::vector<std::pair<std::size_t, ListedFile>> namesakes_;
};

}  // namespace

std::vector<bool> find_twins(const ListedFiles& files, const std::vector<ListedFiles>& others) {
  return TwinSearch(files, others).is_twin;
}

}  // namespace flowrun
