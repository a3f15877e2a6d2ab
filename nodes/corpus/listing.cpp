#include "nodes/corpus/listing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <unordered_set>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/corpus/manifest_file.h"
#include "nodes/io/braces.h"
#include "nodes/io/builtin.h"
#include "nodes/io/names.h"
#include "nodes/io/parquet.h"
#include "nodes/io/shards.h"
#include "nodes/io/walk.h"

namespace flowrun {
namespace {

constexpr std::string_view wildcard_characters = "*?[";

Listing list_builtin(const std::string& path) {
  const auto set = builtin_sets().find(path.substr(builtin_prefix.size()));
  if (set == builtin_sets().end()) {
    std::vector<std::string> known;
    for (const auto& entry : builtin_sets())
      known.push_back(std::string(builtin_prefix) + entry.first);
    throw InputError(fmt::format("there is no built-in data {}; choose one of {}", in_quotes(path),
                                 fmt::join(known, ", ")));
  }
  Listing listing{.root = std::string(builtin_prefix)};
  for (const std::string& name : set->second.names()) listing.files.add(name, 0);
  return listing;
}

/// Shards are opened unless they are themselves what is asked for.
bool opens_as_shard(const std::string& name, const ListingRequest& request) {
  return is_shard_name(name) && !has_extension(name, request.extensions);
}

/// Throws InputError for an archive whose members cannot be read in any order.
void refuse_packed(const std::string& path, const ListingRequest& request) {
  if (has_extension(path, request.extensions)) return;
  if (has_extension(path, {"tar.gz", "tgz", "tar.xz", "tar.zst", "tar.bz2"})) {
    throw InputError(fmt::format(
        "'{}' is compressed, so its members cannot be read in any order; unpack it to a plain .tar",
        printable(path)));
  }
  if (!is_parquet_name(path) || request.extensions.empty()) return;
  g_autofree const char* quoted = g_shell_quote(request.path.c_str());
  throw InputError(fmt::format(
      "'{}' is a Parquet table, whose rows cannot be read in any order. Convert it first, and "
      "give that folder as the data:\n  flowrun prepare input={} output=FOLDER",
      printable(path), printable(quoted)));
}

void add_shard(const std::string& shard, const ListingRequest& request, Listing& listing) {
  refuse_packed(listing.root + shard, request);
  const std::string warning = list_shard(
      listing.root + shard, request.extensions, [&](const std::string& name, std::int64_t bytes) {
        listing.files.add(fmt::format("{}/{}", shard, name), bytes);
      });
  if (!warning.empty() && listing.warnings.empty()) listing.warnings.push_back(warning);
}

Listing list_shards(const std::string& root, const std::vector<std::string>& shards,
                    const ListingRequest& request) {
  Listing listing{.root = root};
  for (const std::string& shard : shards) add_shard(shard, request, listing);
  if (listing.files.size() > 0) return listing;
  if (request.extensions.empty())
    throw InputError(fmt::format("the shards '{}' are empty", printable(request.path)));
  throw InputError(fmt::format("no member of the shards '{}' ends in .{}", printable(request.path),
                               fmt::join(request.extensions, " .")));
}

Listing list_braces(std::vector<std::string> paths, const ListingRequest& request) {
  const std::string start = request.path.substr(0, request.path.find('{'));
  std::string root = start.substr(0, start.rfind('/') + 1);
  if (request.path.find("::") != std::string::npos) {
    for (std::string& path : paths) path = std::filesystem::absolute(path).lexically_normal();
    root = paths[0];
    for (const std::string& path : paths)
      root.erase(std::ranges::mismatch(root, path).in1, root.end());
    root.erase(root.rfind('/') + 1);
  }
  for (std::string& path : paths) path.erase(0, root.size());
  return list_shards(root, paths, request);
}

/// An archive beside loose files adds nothing if they came from it. Otherwise either could be the
/// data, unless all files are asked for.
void add_shards_beside(Listing& loose, const std::vector<std::string>& shards,
                       const ListingRequest& request) {
  const auto stem_of = [](std::string_view name) {
    return without_extension(name.substr(name.rfind('/') + 1));
  };
  std::unordered_set<std::string_view> stems;
  for (std::int64_t row = 0; row < loose.files.size(); ++row)
    stems.insert(stem_of(loose.files.name(row)));
  const bool takes_all = request.extensions.empty();
  for (const std::string& shard : shards) {
    if (is_parquet_name(shard) && !takes_all) continue;
    std::string packed;
    list_shard(loose.root + shard, request.extensions, [&](const std::string& name, std::int64_t) {
      if ((takes_all || has_extension(name, request.extensions)) && !stems.contains(stem_of(name)))
        packed = name;
    });
    if (packed.empty()) continue;
    if (takes_all) {
      add_shard(shard, request, loose);
      continue;
    }
    const std::string_view file = loose.files.name(0);
    throw InputError(fmt::format(
        "'{0}' has loose files, such as {1}, and shards with others, such as {2}. Name one kind, "
        "as in '{3}**/*.tar' or '{3}**/*.{4}', or both in a list",
        printable(request.path), in_quotes(file), in_quotes(fmt::format("{}/{}", shard, packed)),
        printable(loose.root), printable(extension_of(file))));
  }
}

Listing list_matches(const std::string& root, const std::vector<std::string>& pattern,
                     const ListingRequest& request) {
  // A pattern such as *.xyz says itself what it wants.
  const bool takes_all = request.extensions.empty() || !extension_of(pattern.back()).empty();
  Listing listing{.root = root};
  std::string other;
  std::vector<std::string> shards;
  walk_files(root.empty() ? "." : root, pattern,
             [&](const std::string& name, const struct stat* status) {
               if (opens_as_shard(name, request)) {
                 shards.push_back(name);
               } else if (takes_all || has_extension(name, request.extensions)) {
                 listing.files.add(name, status != nullptr ? status->st_size : FileTable::unseen);
               } else if (other.empty() || is_manifest_name(name)) {
                 other = root + name;
               }
             });
  std::ranges::sort(shards);
  if (listing.files.size() > 0) {
    if (!extension_of(pattern.back()).empty()) refuse_packed(listing.file(0), request);
    if (!shards.empty()) add_shards_beside(listing, shards, request);
    return listing;
  }
  if (!shards.empty()) return list_shards(root, shards, request);
  if (other.empty()) {
    throw InputError(
        fmt::format("found no files in '{}', apart from any hidden ones", printable(request.path)));
  }
  refuse_packed(other, request);
  throw InputError(fmt::format(
      "found no files in '{}' that end in .{}\nIt holds others, such as '{}'. To read a manifest, "
      "name the manifest itself; to take other kinds of file, set the option `extensions`.",
      printable(request.path), fmt::join(request.extensions, " ."), printable(other)));
}

/// A Kaldi data folder holds lists, and no recordings.
bool is_kaldi_folder(const std::filesystem::path& folder, const ListingRequest& request) {
  if (std::error_code error; !exists(folder / "wav.scp", error)) return false;
  bool has_own = false;
  walk_files(folder / "", {"**"}, [&](const std::string& name, const struct stat* /*status*/) {
    has_own =
        has_own || is_shard_name(name) ||
        has_extension(name, request.extensions.empty() ? audio_extensions() : request.extensions);
  });
  return !has_own;
}

Listing list_glob(const ListingRequest& request) {
  // Folders that exist as they are written, such as "Album [2020]", are no wildcards.
  std::filesystem::path root;
  std::vector<std::string> pattern;
  for (const std::filesystem::path& part : std::filesystem::path(request.path)) {
    std::error_code ignored;
    if (pattern.empty() && std::filesystem::is_directory(root / part, ignored)) {
      root /= part;
    } else {
      pattern.push_back(part.empty() ? "**" : part.string());
    }
  }
  return list_matches(root.empty() ? "" : (root / "").string(), pattern, request);
}

[[noreturn]] void throw_no_such_data(const std::filesystem::path& path, std::error_code error) {
  std::vector<std::string> beside;
  std::error_code ignored;
  const auto folder = path.has_parent_path() ? path.parent_path() : ".";
  for (std::filesystem::directory_iterator entry(folder, ignored), end;
       entry != end && beside.size() < 1000; entry.increment(ignored)) {
    beside.push_back(entry->path().filename());
  }
  const std::string likely = closest(path.filename().string(), beside);
  throw InputError(
      fmt::format("cannot find the data '{}': {}; {}", printable(path.string()), error.message(),
                  likely.empty() ? "give a folder, a file, a glob or a manifest"
                                 : fmt::format("did you mean {}?", in_quotes(likely))));
}

Listing list_unsorted(const ListingRequest& request) {
  if (request.path.starts_with(builtin_prefix)) return list_builtin(request.path);
  const std::filesystem::path path = request.path;
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error && request.path.find_first_of("{:") != std::string::npos) {
    const std::vector<std::string> paths = expand_braces(request.path);
    refuse_packed(paths[0], request);
    if (paths[0] != request.path && opens_as_shard(paths[0], request))
      return list_braces(paths, request);
  }
  if (error && request.path.find_first_of(wildcard_characters) != std::string::npos) {
    return list_glob(request);
  }
  if (error) throw_no_such_data(path, error);
  if (is_directory(status) && is_kaldi_folder(path, request)) {
    ListingRequest of_list = request;
    of_list.path = path / "wav.scp";
    return list_manifest(of_list);
  }
  if (is_directory(status)) return list_matches(path / "", {"**"}, request);
  if (!is_regular_file(status)) {
    throw InputError(fmt::format("the data '{}' is a pipe or a device; save it to a file first",
                                 printable(request.path)));
  }
  if (is_manifest_name(request.path) && !has_extension(request.path, request.extensions)) {
    return list_manifest(request);
  }
  refuse_packed(request.path, request);
  Listing listing{.root = std::filesystem::path(path).remove_filename()};
  if (opens_as_shard(request.path, request))
    return list_shards(listing.root, {path.filename()}, request);
  listing.files.add(path.filename().string(), static_cast<std::int64_t>(file_size(path)));
  return listing;
}

}  // namespace

const std::vector<FileStatus>& Listing::statuses() const {
  std::call_once(cache->looked_up, [this] { cache->by_row = statuses_of(root, files); });
  return cache->by_row;
}

std::shared_ptr<const Listing> list_files(const ListingRequest& request) {
  static std::mutex mutex;
  static std::map<ListingRequest, std::weak_ptr<const Listing>> alive;
  const std::scoped_lock lock(mutex);
  std::erase_if(alive, [](const auto& entry) { return entry.second.expired(); });

  // Fields make no difference to a folder, so flows that read different ones share its listing.
  ListingRequest key = request;
  if (std::error_code error;
      !is_manifest_name(key.path) && !exists(std::filesystem::path(key.path) / "wav.scp", error))
    key = {key.path, key.extensions};
  std::shared_ptr<const Listing> shared = alive[key].lock();
  if (!shared) {
    Listing listing = list_unsorted(request);
    listing.files.sort();
    alive[key] = shared = std::make_shared<const Listing>(std::move(listing));
  }
  return shared;
}

}  // namespace flowrun
