#include "nodes/data/shards.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <regex>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/data/names.h"
#include "nodes/data/tar.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::string_view damage_name = "(the rest)";

struct MemberName {
  std::string key;
  std::string suffix;  ///< In lower case.

  explicit MemberName(std::string_view name) {
    const std::size_t dot = std::min(name.find('.', name.rfind('/') + 1), name.size());
    key = name.substr(0, dot);
    suffix = lower_case(name.substr(std::min(dot + 1, name.size())));
  }

  [[nodiscard]] std::uint64_t key_hash() const { return XXH3_64bits(key.data(), key.size()); }
};

/// The next member that is not hidden, under a relative name.
std::optional<TarMember> next_visible(TarReader& reader) {
  while (std::optional<TarMember> member = reader.next()) {
    member->name = std::filesystem::path(member->name).lexically_normal().relative_path();
    if (!member->name.starts_with('.') && member->name.find("/.") == std::string::npos)
      return member;
  }
  return std::nullopt;
}

/// Where each run of members with one key starts, at 16 bytes a sample.
struct ShardIndex {
  InputFile::Identity identity;
  std::vector<std::pair<std::uint64_t, std::int64_t>> starts = {};
  std::string damage = {};
};

using VisitMember = std::function<void(const TarMember&)>;

ShardIndex scan_shard(const std::shared_ptr<const InputFile>& shard, const VisitMember& visit) {
  ShardIndex index{shard->identity()};
  try {
    TarReader reader(shard);
    while (const std::optional<TarMember> member = next_visible(reader)) {
      const std::uint64_t key = MemberName(member->name).key_hash();
      if (index.starts.empty() || index.starts.back().first != key)
        index.starts.emplace_back(key, member->header);
      if (visit) visit(*member);
    }
  } catch (const BadItem& damage) {
    index.damage = damage.what();
  }
  std::ranges::sort(index.starts);
  return index;
}

/// Scans the shard unless that is done and no one wants to `visit`.
std::shared_ptr<const ShardIndex> index_of_shard(const std::string& path,
                                                 const std::shared_ptr<const InputFile>& shard,
                                                 const VisitMember& visit = {}) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const ShardIndex>> known;
  const InputFile::Identity identity = shard->identity();
  std::unique_lock lock(mutex);
  if (auto index = known[path]; index && !visit && index->identity == identity) return index;
  lock.unlock();
  auto index = std::make_shared<const ShardIndex>(scan_shard(shard, visit));
  lock.lock();
  return known[path] = std::move(index);
}

/// The length of the shard's own path, or npos.
std::size_t shard_part(const std::string& path) {
  const std::string lower = lower_case(path);
  for (std::size_t at = lower.find(".tar/"); at != std::string::npos;
       at = lower.find(".tar/", at + 1)) {
    if (std::error_code error; !std::filesystem::is_directory(path.substr(0, at + 4), error))
      return at + 4;
  }
  return std::string::npos;
}

/// Null if the shard has no such member.
std::shared_ptr<const InputFile> find_member(const std::string& path, std::size_t shard_end) {
  const std::string shard_path = path.substr(0, shard_end);
  const auto shard = InputFile::open(shard_path);
  const auto index = index_of_shard(shard_path, shard);
  const MemberName wanted(path.substr(shard_end + 1));
  if (wanted.key == damage_name && !index->damage.empty()) throw BadItem(index->damage);
  const std::uint64_t key = wanted.key_hash();
  auto run =
      std::ranges::lower_bound(index->starts, key, {}, [](const auto& one) { return one.first; });
  for (; run != index->starts.end() && run->first == key; ++run) {
    TarReader reader(shard, run->second);
    while (const std::optional<TarMember> member = next_visible(reader)) {
      const MemberName name(member->name);
      if (name.key != wanted.key) break;
      if (name.suffix == wanted.suffix)
        return std::make_shared<const InputFile>(shard, member->data);
    }
  }
  return nullptr;
}

/// Lower is better: "png", then "image.png" or "audio.wav", then "mask.png". 3 does not fit.
int fit_of(const TarMember& member, const std::vector<std::string>& extensions) {
  const std::string suffix = MemberName(member.name).suffix;
  if (extensions.empty() || std::ranges::count(extensions, suffix) > 0) return 0;
  if (!has_extension(member.name, extensions)) return 3;
  return suffix.starts_with("image.") || suffix.starts_with("audio.") ? 1 : 2;
}

}  // namespace

bool is_shard_name(std::string_view name) { return has_extension(name, {"tar"}); }

bool is_shard_member(const std::string& path) { return shard_part(path) != std::string::npos; }

std::string shard_of(const std::string& member) { return member.substr(0, shard_part(member)); }

void list_shard(const std::string& shard, const std::vector<std::string>& extensions,
                const std::function<void(const std::string&, std::int64_t)>& visit) {
  std::optional<TarMember> best;
  const auto close_sample = [&] {
    if (best && fit_of(*best, extensions) < 3) visit(best->name, best->data.size);
    best.reset();
  };
  const auto take = [&](const TarMember& member) {
    if (best && MemberName(best->name).key != MemberName(member.name).key) close_sample();
    if (!best || fit_of(member, extensions) < fit_of(*best, extensions)) best = member;
  };
  try {
    const bool damaged = !index_of_shard(shard, InputFile::open(shard), take)->damage.empty();
    close_sample();
    if (damaged) visit(std::string(damage_name), 0);
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("the shard '{}': {}", printable(shard), error.what()));
  }
}

std::shared_ptr<const InputFile> open_shard_member(const std::string& path) {
  const std::size_t shard_end = shard_part(path);
  if (shard_end == std::string::npos) return nullptr;
  auto member = find_member(path, shard_end);
  if (!member) throw BadItem("missing: its shard has no such member");
  return member;
}

bool shard_has_member(const std::string& path) {
  const std::size_t shard_end = shard_part(path);
  return shard_end != std::string::npos && find_member(path, shard_end) != nullptr;
}

std::string sibling_path(const std::string& path, std::string_view suffix) {
  return fmt::format("{}.{}", MemberName(path).key, suffix);
}

std::string sibling_file(const std::string& path, std::string_view suffix) {
  std::string sibling = sibling_path(path, suffix);
  std::error_code error;
  if (shard_has_member(sibling) || std::filesystem::exists(sibling, error) || error) return sibling;
  throw BadItem(fmt::format("its sample has no {}", printable(suffix)));
}

std::vector<std::string> expand_range(const std::string& text) {
  constexpr std::int64_t most = 1'000'000;
  static const std::regex range(R"(\{(\d{1,15})\.\.(\d{1,15})\})");
  std::smatch found;
  if (!std::regex_search(text, found, range)) return {text};
  const std::int64_t first = std::stoll(found[1]);
  const std::int64_t last = std::stoll(found[2]);
  if (last < first || last - first >= most)
    throw InputError(
        fmt::format("the range in {} must rise, by less than {}", in_quotes(text), most));
  std::vector<std::string> names;
  for (std::int64_t number = first; number <= last; ++number)
    names.push_back(fmt::format("{}{:0{}}{}", found.prefix().str(), number, found[1].length(),
                                found.suffix().str()));
  return names;
}

}  // namespace flowrun
