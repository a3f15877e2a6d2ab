#include "runtime/weights/hub.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <sstream>
#include <vector>

#include "core/diagnostic.h"
#include "core/environment.h"
#include "core/read/table.h"
#include "core/subprocess.h"
#include "core/text.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

std::string setting(const char* name, const std::string& otherwise = {}) {
  return environment_variable(name).value_or(otherwise);
}

fs::path folder_setting(const char* name, const fs::path& otherwise) {
  const std::string folder = setting(name, otherwise);
  return folder.starts_with("~/") ? setting("HOME") + folder.substr(1) : folder;
}

fs::path hub_home() {
  return folder_setting("HF_HOME", folder_setting("XDG_CACHE_HOME", "~/.cache") / "huggingface");
}

fs::path hub_cache() {
  return folder_setting("HF_HUB_CACHE",
                        folder_setting("HUGGINGFACE_HUB_CACHE", hub_home() / "hub"));
}

/// Safe as a part of a path or an address.
bool is_hub_word(std::string_view word) {
  return !word.empty() && word.front() != '.' && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

std::string first_word(const std::string& text) {
  std::string word;
  std::istringstream(text) >> word;
  return word;
}

std::string first_word_in(const fs::path& file) {
  return is_regular_file(file) ? first_word(read_file(file)) : "";
}

std::vector<HubCompanion>& hub_companions() {
  static std::vector<HubCompanion> companions;
  return companions;
}

class HubModel {
 public:
  HubModel(std::string_view name, std::vector<std::string_view> files)
      : files_(std::move(files)),
        repository_(name.substr(0, name.find('@'))),
        revision_(repository_.size() < name.size() ? name.substr(repository_.size() + 1) : "main") {
    const std::size_t slash = repository_.find('/');
    const std::string owner = repository_.substr(0, slash);
    const std::string model = slash == std::string::npos ? "" : repository_.substr(slash + 1);
    if (!is_hub_word(owner) || !is_hub_word(model) || !is_hub_word(revision_)) {
      throw InputError(
          fmt::format("{} names no model; write hf:OWNER/NAME or hf:OWNER/NAME@REVISION",
                      in_quotes("hf:" + std::string(name))));
    }
    folder_ = hub_cache() / fmt::format("models--{}--{}", owner, model);
  }

  [[nodiscard]] fs::path cached() const {
    const std::string commit = first_word_in(folder_ / "refs" / revision_);
    const fs::path snapshot = folder_ / "snapshots" / (is_hub_word(commit) ? commit : revision_);
    const auto is_there = [&](std::string_view file) { return exists(snapshot / file); };
    return std::ranges::all_of(files_, is_there) ? snapshot : fs::path();
  }

  void download() const {
    refuse_if_offline(files_.back());
    std::cerr << fmt::format("Downloading {} into {}\n", repository_, printable(folder_.string()));
    create_directories(hub_cache());
    // Files that come later must be of the commit that the others are from.
    const std::string known = first_word_in(folder_ / "refs" / revision_);
    std::string commit = is_hub_word(known) ? known : revision_;
    for (const std::string_view file : files_) {
      commit = fetch(commit, file, /*may_be_missing=*/false);
    }
    if (commit == revision_) return;
    create_directories(folder_ / "refs");
    replace_file(folder_ / "refs" / revision_, commit);
  }

  /// Whether the snapshot has the companion, or is known to have none.
  [[nodiscard]] bool settle(const HubCompanion& companion, const fs::path& snapshot,
                            bool may_download) const {
    const auto is_there = [&](std::string_view file) { return exists(snapshot / file); };
    for (const std::string_view file : companion.names) {
      if (std::ranges::any_of(companion.names, is_there)) break;
      if (exists(mark_of_absence(snapshot.filename(), file))) continue;
      if (!may_download) return false;
      refuse_if_offline(file);
      fetch(snapshot.filename(), file, /*may_be_missing=*/true);
    }
    return true;
  }

 private:
  /// As the hub's own clients note it.
  [[nodiscard]] fs::path mark_of_absence(const std::string& commit, std::string_view file) const {
    return folder_ / ".no_exist" / commit / file;
  }

  void refuse_if_offline(std::string_view file) const {
    if (holds({"1", "true", "TRUE", "True", "yes", "YES", "on", "ON"}, setting("HF_HUB_OFFLINE")))
      refuse(fmt::format("{}: HF_HUB_OFFLINE is set", file));
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw InputError(fmt::format(
        "hf:{0} is not in the cache {1}, and cannot be downloaded: {2}. Fetch it with 'hf download "
        "{0}', or give a folder that holds its {3}",
        repository_, printable(hub_cache().string()), printable(reason),
        fmt::join(files_, " and ")));
  }

  /// Puts the file into the cache, and returns the commit that it is from.
  // NOLINTNEXTLINE(modernize-use-nodiscard): a caller that gives the commit knows it.
  std::string fetch(const std::string& revision, std::string_view file, bool may_be_missing) const {
    const fs::path target = hub_cache() / fmt::format(".flowrun-{}.incomplete", ::getpid());
    const std::string address =
        fmt::format("{}/{}/resolve/{}/{}", setting("HF_ENDPOINT", "https://huggingface.co"),
                    repository_, revision, file);
    const std::string token = first_word(setting("HF_TOKEN", first_word_in(hub_home() / "token")));
    ProgramResult result;
    try {
      // The token goes by standard input, where other users cannot see it.
      result = run_program({"curl", "--silent", "--show-error", "--fail", "--location",
                            "--connect-timeout", "20", "--speed-time", "120", "--header", "@-",
                            "--dump-header", "-", "--output", target, "--url", address},
                           token.empty() ? "" : "Authorization: Bearer " + token);
    } catch (const CannotStart&) {
      refuse("curl is not installed");
    }
    std::string commit = commit_in(result.output, revision);
    if (result.succeeded && is_hub_word(commit)) {
      create_directories(folder_ / "snapshots" / commit);
      sync_path(target);
      rename(target, folder_ / "snapshots" / commit / file);
      return commit;
    }
    std::error_code ignored;
    remove(target, ignored);
    if (may_be_missing && result.errors.find("error: 404") != std::string::npos) {
      create_directories(mark_of_absence(revision, file).parent_path());
      replace_file(mark_of_absence(revision, file), "");
      return revision;
    }
    refuse(fmt::format("{}: {}", file, result.errors.substr(0, result.errors.find('\n'))));
  }

  static std::string commit_in(std::string headers, const std::string& otherwise) {
    constexpr std::string_view name = "\nx-repo-commit:";
    for (char& c : headers) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const std::size_t found = headers.find(name);
    return found == std::string::npos ? otherwise : first_word(headers.substr(found + name.size()));
  }

  std::vector<std::string_view> files_;
  std::string repository_;
  std::string revision_;
  fs::path folder_;
};

}  // namespace

RegisterHubCompanion::RegisterHubCompanion(HubCompanion (*describe)()) noexcept {
  hub_companions().push_back(describe());
}

fs::path hub_snapshot(std::string_view name, bool may_download) {
  const HubModel model(name, {"config.json", "model.safetensors"});
  if (may_download && model.cached().empty()) model.download();
  fs::path snapshot = model.cached();
  const auto is_settled = [&](const HubCompanion& companion) {
    return !companion.concerns(snapshot) || model.settle(companion, snapshot, may_download);
  };
  if (snapshot.empty() || !std::ranges::all_of(hub_companions(), is_settled)) return {};
  return snapshot;
}

fs::path hub_file(std::string_view name, std::string_view file) {
  const HubModel model(name, {file});
  if (model.cached().empty()) model.download();
  return model.cached() / file;
}

}  // namespace flowrun
