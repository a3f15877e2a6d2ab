#include "nodes/data/collection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>
#include <unordered_map>

#include "core/text.h"
#include "nodes/data/names.h"
#include "nodes/data/shards.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

/// The held-out files are those whose names hash lowest, so adding files changes few of them. This
/// gives the highest such hash, or nothing if there are not two names.
std::optional<std::uint64_t> held_out_bound(const FileTable& files,
                                            const std::vector<std::uint32_t>& rows, double share) {
  std::vector<std::uint64_t> hashes;
  hashes.reserve(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i == 0 || files.name(rows[i]) != files.name(rows[i - 1])) {
      hashes.push_back(hash_text(files.name(rows[i])));
    }
  }
  const std::int64_t names = std::ssize(hashes);
  if (names < 2) return std::nullopt;
  const auto count =
      std::clamp<std::int64_t>(std::llround(share * static_cast<double>(names)), names >= 8 ? 2 : 1,
                               std::min(names - 1, Collection::max_held_out));
  const auto last = hashes.begin() + count - 1;
  std::ranges::nth_element(hashes, last);
  return *last;
}

/// Of names that differ only in extension, the lowest keeps its own.
int claim_rank(std::string_view name) {
  const auto& extensions = audio_extensions();
  return static_cast<int>(std::ranges::find(extensions, lower_case(extension_of(name))) -
                          extensions.begin());
}

}  // namespace

Collection::Collection(const CollectionRequest& request)
    : fields_(request.fields, request.field_sources, request.pattern) {
  for (const CollectionRequest::Part& wanted : request.parts) {
    Part part{.listing = list_files({wanted.path, request.extensions, fields_.columns()})};
    part.rows.resize(part.listing->files.size());
    std::iota(part.rows.begin(), part.rows.end(), 0U);
    parts_.push_back(std::move(part));
  }
  if (parts_.size() > 1) name_folders(request);
  std::vector<FieldReader::Place> places;
  for (const Part& part : parts_) places.push_back(part.place());
  warnings_ = fields_.survey(places);
  if (!request.rules.empty()) apply_rules(request);
  if (request.admit) admit(request);
  split_and_limit(request);
  if (size_ > 0) share_slots(request);
  if (request.unique_names) number_clashing_names();
  was_seen_ = std::vector<std::atomic<bool>>(size_);
}

void Collection::apply_rules(const CollectionRequest& request) {
  FieldFilter filter(request.rules, request.fields);
  bool any_judged = false;
  bool any_passed = false;
  std::string why_not_judged;
  for (Part& part : parts_) {
    std::erase_if(part.rows, [&](std::uint32_t row) {
      try {
        const bool passes = filter.passes(fields_.read(part.place(), row));
        any_judged = true;
        any_passed = any_passed || passes;
        return !passes;
      } catch (const BadItem& bad) {
        // It stays, to be named as a bad file when its turn comes.
        why_not_judged =
            fmt::format("{}: {}", in_quotes(part.listing->files.name(row)), bad.what());
        return false;
      }
    });
  }
  if (!any_judged) {
    throw InputError("no file has all the fields that the flow needs; for one, " + why_not_judged);
  }
  std::ranges::copy(filter.unmet_values(), std::back_inserter(warnings_));
  if (any_passed) return;
  throw InputError(fmt::format("`keep` and `drop` leave no file{}{}", warnings_.empty() ? "" : "\n",
                               fmt::join(warnings_, "\n")));
}

void Collection::admit(const CollectionRequest& request) {
  for (Part& part : parts_) {
    std::vector<std::string> paths;
    for (const std::uint32_t row : part.rows)
      paths.push_back(part.listing->root + std::string(part.listing->files.name(row)));
    const std::vector<bool> admitted = request.admit(paths);
    std::vector<std::uint32_t> rows;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (admitted[i]) rows.push_back(part.rows[i]);
    }
    part.rows = std::move(rows);
  }
}

void Collection::split_and_limit(const CollectionRequest& request) {
  using Split = CollectionRequest::Split;
  const std::int64_t limit = request.limit.value_or(std::numeric_limits<std::int64_t>::max());
  for (Part& part : parts_) {
    const FileTable& files = part.listing->files;
    if (request.split != Split::all) {
      const auto bound = held_out_bound(files, part.rows, request.valid_share);
      part.cannot_split = !bound;
      std::erase_if(part.rows, [&](std::uint32_t row) {
        return bound && (hash_text(files.name(row)) <= *bound) != (request.split == Split::valid);
      });
    }
    const std::int64_t taken = std::min(std::ssize(part.rows), limit - size_);
    for (std::int64_t i = 0; request.spread && i < taken; ++i)
      part.rows[i] = part.rows[i * std::ssize(part.rows) / taken];
    part.rows.resize(taken);
    part.rows.shrink_to_fit();
    size_ += std::ssize(part.rows);
  }
}

void Collection::name_folders(const CollectionRequest& request) {
  std::set<std::string> taken;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const std::string& root = parts_[i].listing->root;
    std::filesystem::path path = request.parts[i].path;
    if (path.string().find_first_of("*?") != std::string::npos) path = root.empty() ? "." : root;
    path = (absolute(path) / "").lexically_normal().parent_path();
    const std::string label(path.has_filename() ? without_extension(path.filename().string())
                                                : "_");
    std::string folder = label;
    for (int number = 2; !taken.insert(folder).second; ++number) {
      folder = fmt::format("{}_{}", label, number);
    }
    parts_[i].folder = folder + "/";
  }
}

void Collection::share_slots(const CollectionRequest& request) {
  // A score should count every held-out file once.
  const bool weighted =
      request.split != CollectionRequest::Split::valid &&
      std::ranges::any_of(request.parts, [](const auto& part) { return part.weight.has_value(); });
  std::vector<double> ends;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const auto files = static_cast<double>(parts_[i].rows.size());
    ends.push_back(weighted && files > 0 ? request.parts[i].weight.value_or(1) : files);
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::int64_t given = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    parts_[i].slots = std::llround(ends[i] / ends.back() * static_cast<double>(size_)) - given;
    given += parts_[i].slots;
    if (parts_[i].slots == 0 && !parts_[i].rows.empty()) {
      throw InputError(fmt::format(
          "the weight of data part {} is too small to give it one of an epoch's {} items; raise it",
          i + 1, size_));
    }
  }
}

void Collection::number_clashing_names() {
  struct Claim {
    std::int64_t owner;
    int last_number = 1;
  };
  std::unordered_map<std::string, Claim> claims;
  std::vector<std::int64_t> losers;
  for (std::int64_t file = 0; file < size_; ++file) {
    const std::string own = name(file);
    const auto [claim, is_first] = claims.emplace(without_extension(own), Claim{file});
    if (is_first) continue;
    std::int64_t& owner = claim->second.owner;
    losers.push_back(claim_rank(own) < claim_rank(name(owner)) ? std::exchange(owner, file) : file);
  }
  for (const std::int64_t file : losers) {
    const std::string own = name(file);
    const std::string stem(without_extension(own));
    std::string numbered = stem;
    while (claims.contains(numbered)) {
      numbered = fmt::format("{}_{}", stem, ++claims.at(stem).last_number);
    }
    numbered_names_[file] = numbered + own.substr(stem.size());
  }
}

std::pair<const Collection::Part*, std::int64_t> Collection::locate(std::int64_t file) const {
  const Part* part = parts_.data();
  while (file >= std::ssize(part->rows)) file -= std::ssize(part++->rows);
  return {part, part->rows[file]};
}

std::int64_t Collection::shuffled(const Random& order, std::int64_t epoch,
                                  std::int64_t slot) const {
  std::int64_t place = order.at(epoch).shuffled(slot, size_);
  std::int64_t first = 0;
  const Part* part = parts_.data();
  for (; place >= part->slots; ++part) {
    place -= part->slots;
    first += std::ssize(part->rows);
  }
  const std::int64_t files = std::ssize(part->rows);
  if (part->slots == files) return first + place;
  const std::int64_t turn = (epoch * part->slots) + place;
  return first + order.at(part->folder).at(turn / files).shuffled(turn % files, files);
}

std::string Collection::path(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return part->listing->root + std::string(part->listing->files.name(row));
}

std::string Collection::name(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return part->folder + std::string(part->listing->files.name(row));
}

std::string Collection::unique_name(std::int64_t file) const {
  const auto numbered = numbered_names_.find(file);
  return numbered == numbered_names_.end() ? name(file) : numbered->second;
}

std::string Collection::stamp(std::int64_t file) const {
  const auto [part, row] = locate(file);
  const FileTable& files = part->listing->files;
  if (files.bytes(row) != FileTable::unseen) return std::to_string(files.bytes(row));
  if (files.columns.empty()) return {};
  return fmt::format("{:x}", hash_text(fmt::format("{}", fmt::join(files.cells(row), "\t"))));
}

std::vector<Literal> Collection::fields(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return fields_.read(part->place(), row);
}

void Collection::check_exists(std::int64_t file) const {
  const auto [part, row] = locate(file);
  if (part->listing->files.bytes(row) != FileTable::unseen || was_seen_[file] ||
      is_shard_member(path(file)))
    return;
  struct stat status = {};
  if (::stat(path(file).c_str(), &status) == 0) {
    was_seen_[file] = true;
  } else if (errno == ENOENT || errno == ENOTDIR) {
    throw BadItem("missing: a manifest or a link names it, but there is no such file");
  }
}

}  // namespace flowrun
