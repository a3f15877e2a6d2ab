#include "nodes/data/manifest_file.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/data/manifest/manifest.h"
#include "nodes/data/names.h"

namespace flowrun {
namespace {

FileTable read_manifest(const ListingRequest& request) {
  const auto fail = [&](const std::string& cause) {
    throw InputError(fmt::format("cannot read '{}': {}", printable(request.path), cause));
  };
  // zlib passes a file that is not compressed through as it is.
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(request.path.c_str(), "rbe"),
                                                           gzclose);
  if (!file) fail(std::generic_category().message(errno));
  std::string block(1U << 16U, '\0');
  const ByteSource bytes = [&] {
    const int got = gzread(file.get(), block.data(), block.size());
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) fail(std::generic_category().message(errno));
    if (status != Z_OK) fail("the gzip file is truncated or damaged");
    return std::string_view(block.data(), got);
  };
  const auto& extensions = request.extensions.empty() ? audio_extensions() : request.extensions;
  return parse_manifest(bytes, {request.path, request.fields, extensions});
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// Needs no mending, and has no empty, "." or ".." part after any leading "..".
bool is_plain_path(std::string_view path) {
  while (path.starts_with("../") && !path.starts_with("..//")) path.remove_prefix(3);
  return path.find("./") == std::string_view::npos && path.find("//") == std::string_view::npos &&
         path.find('\\') == std::string_view::npos && !path.ends_with('.') && is_utf8(path);
}

/// Undoes Windows' backslashes and code page, unless the file really has such a name.
std::string mended_path(std::string_view written, const std::filesystem::path& base) {
  std::string path = to_utf8(written);
  std::ranges::replace(path, '\\', '/');
  if (path != written && path_exists(base / written)) path = written;
  if (is_plain_path(path)) return path;
  return std::filesystem::path(path).lexically_normal();
}

/// Paths start at the manifest's folder. If no file is there, the working directory and the folders
/// above the manifest are tried, since some tools write paths from the project's root.
std::filesystem::path find_base(const FileTable& files, const std::filesystem::path& manifest) {
  constexpr std::int64_t probes = 256;
  auto folder = std::filesystem::canonical(absolute(manifest).parent_path());
  std::vector<std::filesystem::path> bases = {folder, std::filesystem::current_path()};
  for (auto above = folder; above.has_relative_path();)
    bases.push_back(above = above.parent_path());
  const std::int64_t stride = (files.size() + probes - 1) / probes;
  for (const std::filesystem::path& base : bases) {
    for (std::int64_t row = 0; row < files.size(); row += stride) {
      if (path_exists(base / mended_path(files.name(row), base))) return base;
    }
  }
  return folder;
}

struct PathKinds {
  bool absolute = false;
  bool relative = false;
  bool leaves_base = false;
  bool needs_mending = false;
};

PathKinds kinds_of_paths(const FileTable& files) {
  PathKinds kinds;
  for (std::int64_t row = 0; row < files.size(); ++row) {
    const std::string_view path = files.name(row);
    (path.starts_with('/') ? kinds.absolute : kinds.relative) = true;
    kinds.leaves_base = kinds.leaves_base || path.starts_with("../") || path == "..";
    kinds.needs_mending = kinds.needs_mending || !is_plain_path(path);
  }
  return kinds;
}

/// Joins a normal path to a real folder.
std::string absolute_path(std::string_view path, std::string folder) {
  if (path.starts_with('/')) return std::string(path);
  if (folder == "/") folder.clear();
  while (path.starts_with("../") || path == "..") {
    path.remove_prefix(std::min<std::size_t>(3, path.size()));
    if (!folder.empty()) folder.erase(folder.rfind('/'));
  }
  return folder.append("/").append(path);
}

}  // namespace

bool is_manifest_name(std::string_view name) {
  if (has_extension(name, {"gz"})) name = without_extension(name);
  return has_extension(name,
                       {"csv", "tsv", "jsonl", "ndjson", "json", "txt", "lst", "list", "m3u"});
}

Listing list_manifest(const ListingRequest& request) {
  FileTable files = read_manifest(request);
  if (files.size() == 0) {
    throw InputError(fmt::format("the manifest '{}' lists no files", printable(request.path)));
  }
  const std::filesystem::path base = find_base(files, request.path);
  PathKinds kinds = kinds_of_paths(files);
  if (kinds.needs_mending) {
    files.rename([&](std::string_view path) { return mended_path(path, base); });
    kinds = kinds_of_paths(files);
  }
  if (!kinds.absolute && !kinds.leaves_base) return {base / "", std::move(files)};
  if (kinds.relative) {
    files.rename([&](std::string_view path) { return absolute_path(path, base); });
  }
  std::string root = files.strip_common_folder();
  return {std::move(root), std::move(files)};
}

}  // namespace flowrun
