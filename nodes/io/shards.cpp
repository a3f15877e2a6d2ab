#include "nodes/io/shards.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/io/names.h"
#include "nodes/io/parquet.h"
#include "nodes/io/samples.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::string_view damage_name = "(the rest)";

std::uint64_t hash_of_member(std::string_view name) {
  const MemberName parts(name);
  const std::string whole = parts.key + "." + parts.suffix;
  return XXH3_64bits(whole.data(), whole.size());
}

/// Where each member lies, by the hash of its name.
struct ShardIndex {
  using Entry = std::pair<std::uint64_t, InputFile::Window>;

  InputFile::Identity identity;
  std::vector<Entry> members = {};
  std::string damage = {};
};

/// A shard's file as a tar file.
struct OpenShard {
  explicit OpenShard(std::string shard)
      : path(std::move(shard)), tar(InputFile::open(path)), identity(tar->identity()) {
    if (is_parquet_name(path)) tar = parquet_as_tar(tar);
  }

  std::string path;
  std::shared_ptr<const InputFile> tar;
  InputFile::Identity identity;
};

/// Scans the shard unless that is done and no one wants its `samples`.
std::shared_ptr<const ShardIndex> index_of_shard(const OpenShard& shard,
                                                 std::vector<Sample>* samples = nullptr) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const ShardIndex>> known;
  std::unique_lock lock(mutex);
  if (auto index = known[shard.path];
      index && samples == nullptr && index->identity == shard.identity)
    return index;
  lock.unlock();

  const auto index = std::make_shared<ShardIndex>(ShardIndex{shard.identity});
  std::vector<TarMember> members;
  try {
    read_tar(shard.tar, [&](TarMember member) { members.push_back(std::move(member)); });
  } catch (const BadItem& damage) {
    index->damage = damage.what();
  }
  index->members.reserve(members.size());
  std::vector<Sample> grouped = group_samples(std::move(members));
  for (const Sample& sample : grouped) {
    for (const auto& [name, data] : sample) index->members.emplace_back(hash_of_member(name), data);
  }
  std::ranges::sort(index->members, {}, &ShardIndex::Entry::first);
  if (samples != nullptr) *samples = std::move(grouped);
  lock.lock();
  return known[shard.path] = index;
}

/// The length of the shard's own path, or npos.
std::size_t shard_part(const std::string& path) {
  const std::string lower = lower_case(path);
  for (const std::string_view mark : {".tar/", ".parquet/"}) {
    for (std::size_t at = lower.find(mark); at != std::string::npos;
         at = lower.find(mark, at + 1)) {
      const std::size_t end = at + mark.size() - 1;
      if (std::error_code error; !std::filesystem::is_directory(path.substr(0, end), error))
        return end;
    }
  }
  return std::string::npos;
}

/// Null if the shard has no such member.
std::shared_ptr<const InputFile> find_member(const std::string& path, std::size_t shard_end) {
  const OpenShard shard(path.substr(0, shard_end));
  const auto index = index_of_shard(shard);
  const std::string_view name = std::string_view(path).substr(shard_end + 1);
  if (name == damage_name && !index->damage.empty()) throw BadItem(index->damage);
  const std::uint64_t hash = hash_of_member(name);
  const auto member = std::ranges::lower_bound(index->members, hash, {}, &ShardIndex::Entry::first);
  if (member == index->members.end() || member->first != hash) return nullptr;
  return std::make_shared<const InputFile>(shard.tar, member->second);
}

}  // namespace

bool is_shard_name(std::string_view name) { return has_extension(name, {"tar", "parquet"}); }

bool is_shard_member(const std::string& path) { return shard_part(path) != std::string::npos; }

std::string shard_of(const std::string& member) { return member.substr(0, shard_part(member)); }

std::string list_shard(const std::string& shard, const std::vector<std::string>& extensions,
                       const std::function<void(const std::string&, std::int64_t)>& visit) {
  try {
    std::vector<Sample> samples;
    const auto index = index_of_shard(OpenShard(shard), &samples);
    const std::string warning = visit_items(samples, extensions, [&](const TarMember& member) {
      visit(member.name, member.data.size);
    });
    if (!index->damage.empty()) visit(std::string(damage_name), 0);
    return warning.empty() ? "" : fmt::format("in '{}', {}", printable(shard), warning);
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
  for (std::string sibling :
       {sibling_path(path, suffix), fmt::format("{}.{}", without_extension(path), suffix)}) {
    std::error_code error;
    if (shard_has_member(sibling) || std::filesystem::exists(sibling, error) || error)
      return sibling;
  }
  throw BadItem(fmt::format("its sample has no {}", printable(suffix)));
}

}  // namespace flowrun
