#include "nodes/corpus/collection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tbb/parallel_for.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/text.h"
#include "nodes/corpus/manifest_file.h"
#include "nodes/corpus/recording_lengths.h"
#include "nodes/corpus/sidecar.h"
#include "nodes/io/builtin.h"
#include "nodes/io/input_file.h"
#include "nodes/io/names.h"
#include "nodes/io/recording.h"
#include "nodes/io/segment.h"
#include "nodes/io/shards.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

/// Keeps the rows that have this flag.
void keep_rows(std::vector<std::uint32_t>& rows, const std::vector<bool>& flags, bool flag) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (flags[i] == flag) rows[kept++] = rows[i];
  }
  rows.resize(kept);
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
    Part part{.listing = list_files(request.listing(wanted, fields_.columns())),
              .encoding = wanted.encoding};
    part.rows.resize(part.listing->files.size());
    std::iota(part.rows.begin(), part.rows.end(), 0U);
    parts_.push_back(std::move(part));
  }
  if (parts_.size() > 1) name_folders(request);
  std::vector<FieldReader::Place> places;
  for (const Part& part : parts_) places.push_back(part.place());
  warnings_ = fields_.survey(places);
  for (const Part& part : parts_)
    std::ranges::copy(part.listing->warnings, std::back_inserter(warnings_));
  if (!request.rules.empty()) apply_rules(request);
  if (request.admit) admit(request);
  const std::vector<ListedFiles> other_side = split(request);
  if (request.keeps_apart && request.split == CollectionRequest::Split::train) {
    const std::int64_t before = count_rows();
    if (const std::int64_t twins = drop_twins(other_side); twins > 0 && twins < before)
      notes_.push_back(fmt::format("Training leaves out {} copies of held-out files.", twins));
  }
  for (const auto& evaluated : request.evaluated) keep_apart_from(*evaluated);
  apply_limit(request);
  if (size_ > 0) share_slots(request);
  if (request.unique_names) number_clashing_names();
  // From here on, a file that goes away is an outage, and no bad file.
  for (const Part& part : parts_) std::ignore = part.listing->statuses();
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
  // A mistyped value would let the files in that it was meant to keep out, or the other way round.
  std::vector<std::string> mistakes = filter.unmet_values();
  if (!any_passed) mistakes.insert(mistakes.begin(), "`keep` and `drop` leave no file");
  if (!mistakes.empty()) throw InputError(fmt::format("{}", fmt::join(mistakes, "\n")));
}

void Collection::admit(const CollectionRequest& request) {
  for (Part& part : parts_) {
    std::vector<std::string> paths;
    for (const std::uint32_t row : part.rows) paths.push_back(part.listing->path(row));
    keep_rows(part.rows, request.admit(paths), true);
  }
}

std::vector<ListedFiles> Collection::split(const CollectionRequest& request) {
  std::vector<ListedFiles> other_side;
  if (request.split == CollectionRequest::Split::all) return other_side;
  const bool is_valid = request.split == CollectionRequest::Split::valid;
  std::unordered_set<std::string> of_earlier_parts;
  for (Part& part : parts_) {
    SplitRows sides = split_rows(part.listing->files, part.rows, request.split_rule);
    held_keys_.insert(sides.held_keys.begin(), sides.held_keys.end());
    part.rows = std::move(is_valid ? sides.valid : sides.train);
    other_side.push_back({part.listing.get(), std::move(is_valid ? sides.train : sides.valid)});
    if (!is_valid || !request.keeps_apart) continue;
    // Where parts overlap, a score should still count a file once.
    std::erase_if(part.rows, [&](std::uint32_t row) {
      return of_earlier_parts.contains(part.listing->path(row));
    });
    for (const std::uint32_t row : part.rows) of_earlier_parts.insert(part.listing->path(row));
  }
  return other_side;
}

void Collection::keep_apart_from(const EvaluatedData& evaluated) {
  std::optional<Collection> held;
  try {
    held.emplace(evaluated.request);
  } catch (const InputError&) {
    return;  // If its flow is run, that reports it in its own name.
  }
  held_keys_.insert(held->held_keys_.begin(), held->held_keys_.end());
  std::vector<ListedFiles> others;
  for (const Part& part : held->parts_) {
    others.push_back({part.listing.get(), part.rows});
    evaluated_listings_.push_back(part.listing);
  }

  const std::int64_t before = count_rows();
  const std::int64_t twins = drop_twins(others);
  if (twins == 0 || (twins == before && !evaluated.is_run)) return;
  if (twins < before) {
    notes_.push_back(
        fmt::format("Training leaves out {} files that {} has too.", twins, evaluated.node));
  } else if (held->size() < 2 * before) {
    notes_.push_back(fmt::format("{} names the training files, so its scores are no held-out ones.",
                                 evaluated.node));
  } else {
    throw InputError(fmt::format(
        "every training file is also among the held-out ones of {0}; name data that is apart, or "
        "score them all the same with {0}.keep_apart=false",
        evaluated.node));
  }
}

std::int64_t Collection::drop_twins(const std::vector<ListedFiles>& others) {
  std::vector<std::vector<bool>> is_twin;
  std::int64_t twins = 0;
  for (const Part& part : parts_) {
    is_twin.push_back(find_twins({part.listing.get(), part.rows}, others));
    twins += std::count(is_twin.back().begin(), is_twin.back().end(), true);
  }
  if (twins == count_rows()) return twins;
  for (std::size_t i = 0; i < parts_.size(); ++i) keep_rows(parts_[i].rows, is_twin[i], false);
  return twins;
}

std::int64_t Collection::count_rows() const {
  std::int64_t rows = 0;
  for (const Part& part : parts_) rows += std::ssize(part.rows);
  return rows;
}

void Collection::apply_limit(const CollectionRequest& request) {
  const std::int64_t limit = request.limit.value_or(std::numeric_limits<std::int64_t>::max());
  for (Part& part : parts_) {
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
  for (Part& part : parts_) {
    if (request.item_seconds > 0)
      part.turn_ends = turns_by_length(*part.listing, part.rows, request.item_seconds);
    slots_ += part.turns();
  }
  // A score should count every held-out file once.
  const bool weighted =
      request.split != CollectionRequest::Split::valid &&
      std::ranges::any_of(request.parts, [](const auto& part) { return part.weight.has_value(); });
  std::vector<double> ends;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const auto files = static_cast<double>(parts_[i].turns());
    ends.push_back(weighted && files > 0 ? request.parts[i].weight.value_or(1) : files);
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::int64_t given = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    parts_[i].slots = std::llround(ends[i] / ends.back() * static_cast<double>(slots_)) - given;
    given += parts_[i].slots;
    if (parts_[i].slots == 0 && !parts_[i].rows.empty()) {
      throw InputError(fmt::format(
          "the weight of data part {} is too small to give it one of an epoch's {} items; raise it",
          i + 1, slots_));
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
    const std::string own = name_with_segment(file);
    const auto [claim, is_first] = claims.emplace(without_extension(own), Claim{file});
    if (is_first) continue;
    std::int64_t& owner = claim->second.owner;
    losers.push_back(claim_rank(own) < claim_rank(name(owner)) ? std::exchange(owner, file) : file);
  }
  for (const std::int64_t file : losers) {
    const std::string own = name_with_segment(file);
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
  std::int64_t place = order.at(epoch).shuffled(slot, slots_);
  std::int64_t first = 0;
  const Part* part = parts_.data();
  for (; place >= part->slots; ++part) {
    place -= part->slots;
    first += std::ssize(part->rows);
  }
  const std::int64_t turns = part->turns();
  if (part->slots == turns) return first + part->file_of_turn(place);
  const std::int64_t turn = (epoch * part->slots) + place;
  return first +
         part->file_of_turn(order.at(part->folder).at(turn / turns).shuffled(turn % turns, turns));
}

std::int64_t Collection::in_order(std::int64_t slot) const {
  std::int64_t first = 0;
  const Part* part = parts_.data();
  for (; slot >= part->turns(); ++part) {
    slot -= part->turns();
    first += std::ssize(part->rows);
  }
  return first + part->file_of_turn(slot);
}

std::int64_t Collection::Part::file_of_turn(std::int64_t turn) const {
  return turn_ends.empty() ? turn : std::ranges::upper_bound(turn_ends, turn) - turn_ends.begin();
}

std::string Collection::path(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return part->listing->path(row);
}

std::string Collection::name(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return part->folder + std::string(part->listing->files.name(row));
}

std::string Collection::name_with_segment(std::int64_t file) const {
  const auto [part, row] = locate(file);
  const FileTable& files = part->listing->files;
  const std::optional<Segment> segment = parse_segment_mark(files.segment(row));
  const auto is_same = [&, own = files.name(row)](std::int64_t other) {
    return other >= 0 && other < files.size() && files.name(other) == own;
  };
  if (!segment || !(is_same(row - 1) || is_same(row + 1))) return name(file);
  return name_of_chunk(name(file), std::llround(segment->start * 1000));
}

std::string Collection::unique_name(std::int64_t file) const {
  const auto numbered = numbered_names_.find(file);
  return numbered == numbered_names_.end() ? name_with_segment(file) : numbered->second;
}

std::string Collection::stamp(std::int64_t file) const {
  const auto [part, row] = locate(file);
  const FileTable& files = part->listing->files;
  if (files.bytes(row) != FileTable::unseen) return std::to_string(files.bytes(row));
  if (files.columns.empty()) return std::string(files.segment(row));
  return fmt::format("{:x}{}", hash_text(fmt::format("{}", fmt::join(files.cells(row), "\t"))),
                     files.segment(row));
}

std::vector<Literal> Collection::fields(std::int64_t file) const {
  const auto [part, row] = locate(file);
  return fields_.read(part->place(), row);
}

std::string Collection::path_beside(std::int64_t file, const std::string& written) const {
  const auto [part, row] = locate(file);
  const std::filesystem::path base =
      part->listing->base.empty() ? std::filesystem::path(part->listing->file(row)).parent_path()
                                  : std::filesystem::path(part->listing->base);
  return (base / mended_path(written, base, part->encoding)).lexically_normal();
}

std::uint64_t Collection::digest_of_file(std::int64_t file, const ContentSample& sample) const {
  std::string parts;
  try {
    if (!path(file).starts_with(builtin_prefix)) {
      FileCursor bytes(InputFile::open(path(file)));
      parts = sample.digest(bytes.size(), [&](std::int64_t offset, std::int64_t count) {
        return bytes.bytes_at(offset, count);
      });
    }
    parts += Literal(fields(file)).str();
  } catch (const BadItem&) {
    parts += "bad";
  }
  return hash_text(parts);
}

std::vector<Source::Content> Collection::contents() const {
  const ContentSample sample(size_);
  std::vector<Source::Content> contents(size_);
  std::atomic<bool> has_sidecars = false;
  tbb::parallel_for(std::int64_t{0}, size_, [&](std::int64_t file) {
    const auto [part, row] = locate(file);
    const FileStatus& status = part->listing->statuses()[row];
    contents[file] = {.size = status.size, .time = status.time};
    if (!sample.takes(file) || status.size == FileStatus::missing) return;
    contents[file].digest = digest_of_file(file, sample);
    if (sample.reads_whole(status.size)) contents[file].time = 0;
    if (!fields_.columns().empty() && sidecar_time(part->listing->file(row)) != 0)
      has_sidecars = true;
  });
  if (!has_sidecars) return contents;
  tbb::parallel_for(std::int64_t{0}, size_, [&](std::int64_t file) {
    const auto [part, row] = locate(file);
    // Any number will do that changes with either time.
    if (!sample.takes(file)) contents[file].time ^= sidecar_time(part->listing->file(row)) / 2;
  });
  return contents;
}

std::string Collection::name_of_path(const std::string& path) const {
  for (const Part& part : parts_) {
    if (path.starts_with(part.listing->root))
      return part.folder + path.substr(part.listing->root.size());
  }
  return path;
}

void Collection::check_exists(std::int64_t file) const {
  const auto [part, row] = locate(file);
  if (part->listing->statuses()[row].size == FileStatus::missing)
    throw BadItem("missing: a manifest or a link names it, but there is no such file");
}

}  // namespace flowrun
