#include "nodes/corpus/manifest_file.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/diagnostic.h"
#include "core/encoding.h"
#include "core/text.h"
#include "nodes/corpus/manifest/manifest.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

ByteSource open_manifest(const std::string& path) {
  const auto fail = [path](const std::string& cause) {
    throw InputError(fmt::format("cannot read '{}': {}", printable(path), cause));
  };
  // zlib passes a file that is not compressed through as it is.
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) fail(std::generic_category().message(errno));
  return [file, fail, block = std::make_shared<std::string>(1U << 16U, '\0')] {
    const int got = gzread(file.get(), block->data(), block->size());
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) fail(std::generic_category().message(errno));
    if (status != Z_OK) fail("the gzip file is truncated or damaged");
    return std::string_view(block->data(), got);
  };
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

Manifest read_manifest(const ListingRequest& request) {
  const std::filesystem::path folder = std::filesystem::path(request.path).parent_path();
  return parse_manifest(
      open_manifest(request.path),
      {request.path, request.fields,
       request.extensions.empty() ? audio_extensions() : request.extensions, request.encoding,
       request.segments, [&](const std::string& name) { return path_exists(folder / name); },
       [&](const std::string& name) { return open_manifest(folder / name); }});
}

/// Needs no mending, and has no empty, "." or ".." part after any leading "..".
bool is_plain_path(std::string_view path) {
  while (path.starts_with("../") && !path.starts_with("..//")) path.remove_prefix(3);
  return path.find("./") == std::string_view::npos && path.find("//") == std::string_view::npos &&
         path.find('\\') == std::string_view::npos && !path.ends_with('.') &&
         trim_spaces(path).size() == path.size();
}

/// A sample of the relative paths, as far as they are found from there.
std::vector<std::filesystem::path> found_from(const std::filesystem::path& base,
                                              const FileTable& files, const std::string& encoding) {
  constexpr std::int64_t probes = 256;
  std::vector<std::filesystem::path> found;
  for (std::int64_t row = 0; row < files.size(); row += (files.size() + probes - 1) / probes) {
    const std::filesystem::path path = mended_path(files.name(row), base, encoding);
    std::error_code error;
    auto real = path.is_relative() ? canonical(base / path, error) : std::filesystem::path();
    if (!real.empty()) found.push_back(std::move(real));
  }
  return found;
}

/// Paths start where the format says, or at the manifest's folder. Some tools write them from a
/// project's root instead, so the working directory and the folders above are tried too.
std::filesystem::path find_base(const Manifest& manifest, const ListingRequest& request) {
  namespace fs = std::filesystem;
  if (!request.root.empty()) {
    if (fs::is_directory(request.root)) return fs::canonical(request.root);
    throw InputError(fmt::format("the `root` '{}' is no folder", printable(request.root)));
  }
  const fs::path folder = fs::canonical(fs::absolute(request.path).parent_path());
  std::vector<fs::path> bases = {folder};
  const auto add_start = [&](const fs::path& from) {
    if (!manifest.start.empty() && path_exists(from / manifest.start))
      bases.push_back(fs::canonical(from / manifest.start));
  };
  add_start(folder);
  std::ranges::reverse(bases);
  const auto own = std::ssize(bases);
  add_start(fs::current_path());
  bases.push_back(fs::current_path());
  for (auto above = folder; above.has_relative_path();)
    bases.push_back(above = above.parent_path());

  std::vector<std::vector<fs::path>> found;
  for (const fs::path& base : bases)
    found.push_back(found_from(base, manifest.files, request.encoding));
  const auto best = std::ranges::max_element(found, {}, [](const auto& one) { return one.size(); });
  const auto rival = std::ranges::find_if(
      found, [&](const auto& other) { return !other.empty() && other != *best; });
  if (best - found.begin() < own || rival == found.end()) return bases[best - found.begin()];
  throw InputError(fmt::format(
      "the paths in '{}' lead to files both from '{}' and from '{}'; name the folder that is meant "
      "with the option `root`",
      printable(request.path), printable(bases[best - found.begin()].string()),
      printable(bases[rival - found.begin()].string())));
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

std::string mended_path(std::string_view written, const std::filesystem::path& base,
                        const std::string& encoding) {
  std::string path(trim_spaces(written));
  std::ranges::replace(path, '\\', '/');
  if (path != written && path_exists(base / written)) path = written;
  if (!encoding.empty()) {
    const std::string bytes = encode_text(path, encoding).value_or(path);
    if (bytes != path && bytes.find('\0') == std::string::npos && path_exists(base / bytes))
      path = bytes;
  }
  if (is_plain_path(path)) return path;
  return std::filesystem::path(path).lexically_normal();
}

bool is_manifest_name(std::string_view name) {
  if (has_extension(name, {"gz"})) name = without_extension(name);
  return name.substr(name.rfind('/') + 1) == "segments" ||
         has_extension(
             name, {"csv", "tsv", "jsonl", "ndjson", "json", "txt", "lst", "list", "m3u", "scp"});
}

Listing list_manifest(const ListingRequest& request) {
  Manifest manifest = read_manifest(request);
  FileTable& files = manifest.files;
  if (files.size() == 0) {
    throw InputError(fmt::format("the manifest '{}' lists no files", printable(request.path)));
  }
  const std::filesystem::path base = find_base(manifest, request);
  PathKinds kinds = kinds_of_paths(files);
  if (kinds.needs_mending || !request.encoding.empty()) {
    files.rename([&](std::string_view path) { return mended_path(path, base, request.encoding); });
    kinds = kinds_of_paths(files);
  }
  if (!kinds.absolute && !kinds.leaves_base)
    return {base / "", std::move(files), manifest.warnings, base};
  if (kinds.relative) {
    files.rename([&](std::string_view path) { return absolute_path(path, base); });
  }
  std::string root = files.strip_common_folder();
  return {std::move(root), std::move(files), manifest.warnings, base};
}

}  // namespace flowrun
