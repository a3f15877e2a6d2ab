#include "runtime/hub.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <vector>

#include "core/diagnostic.h"
#include "core/environment.h"
#include "core/read/table.h"
#include "core/subprocess.h"
#include "core/text.h"
#include "runtime/digest.h"
#include "runtime/files.h"
#include "runtime/weights/download.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

constexpr const char* default_endpoint = "https://huggingface.co";
constexpr const char* config_file = "config.json";
constexpr const char* weights_file = "model.safetensors";
constexpr const char* index_file = "model.safetensors.index.json";
constexpr std::size_t commit_digits = 40;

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

fs::path hub_cache() { return folder_setting("HF_HUB_CACHE", hub_home() / "hub"); }

/// Safe as a part of a path or an address.
bool is_hub_word(std::string_view word) {
  return !word.empty() && word.front() != '.' && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

bool is_hub_path(const fs::path& path) {
  return !path.empty() &&
         std::ranges::all_of(path, [](const fs::path& part) { return is_hub_word(part.native()); });
}

std::string with_slashes_as(std::string_view between, const fs::path& path) {
  return fmt::format("{}", fmt::join(std::vector<std::string>(path.begin(), path.end()), between));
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

std::string hub_token() {
  return first_word(
      setting("HF_TOKEN", first_word_in(folder_setting("HF_TOKEN_PATH", hub_home() / "token"))));
}

bool has_whole_model(const fs::path& snapshot) {
  const auto is_there = [&](const std::string& file) { return exists(snapshot / file); };
  if (!is_there(config_file)) return false;
  if (is_there(weights_file)) return true;
  const std::set<std::string> shards = shards_in(snapshot);
  return !shards.empty() && std::ranges::all_of(shards, is_there);
}

/// Waits until no other process downloads the model, such as another rank.
class DownloadLock {
 public:
  explicit DownloadLock(const fs::path& folder) {
    create_directories(folder);
    descriptor_ = ::open((folder / "flowrun.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    // Where the file system has no locks, the check of each file's hash still holds.
    while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  DownloadLock(const DownloadLock&) = delete;
  DownloadLock& operator=(const DownloadLock&) = delete;
  ~DownloadLock() { ::close(descriptor_); }

 private:
  int descriptor_;
};

class HubModel {
 public:
  explicit HubModel(std::string_view name)
      : repository_(name.substr(0, name.find('@'))),
        revision_(repository_.size() < name.size() ? name.substr(repository_.size() + 1) : "main") {
    if (std::ranges::count(repository_, '/') != 1 || !is_hub_path(repository_) ||
        !is_hub_path(revision_)) {
      throw InputError(
          fmt::format("{} names no model; write hf:OWNER/NAME or hf:OWNER/NAME@REVISION",
                      in_quotes("hf:" + std::string(name))));
    }
    folder_ = hub_cache() / ("models--" + with_slashes_as("--", repository_));
  }

  /// Where the revision's files are, or would be.
  [[nodiscard]] fs::path snapshot() const { return folder_ / "snapshots" / known_commit(); }

  void download_model() const {
    const DownloadLock lock = begin_download(weights_file);
    if (has_whole_model(snapshot())) return;
    std::cerr << fmt::format("Downloading {} into {}\n", repository_, printable(folder_.string()));
    // The revision may have gained the weights since the cache last saw it.
    const std::string commit = require(revision_, config_file);
    if (!fetch(commit, weights_file)) {
      if (!fetch(commit, index_file)) refuse_without_weights();
      for (const std::string& shard : shards_in(folder_ / "snapshots" / commit))
        require(commit, shard);
    }
    if (!has_whole_model(folder_ / "snapshots" / commit)) refuse_without_weights();
    remember(commit);
  }

  /// It is of the commit that the other files are from.
  void download_file(const std::string& file) const {
    const DownloadLock lock = begin_download(file);
    remember(require(known_commit(), file));
  }

  /// Whether the snapshot has the companion, or is known to have none.
  [[nodiscard]] bool settle(const HubCompanion& companion, bool may_download) const {
    const auto is_there = [&](std::string_view file) { return exists(snapshot() / file); };
    for (const std::string_view file : companion.names) {
      if (std::ranges::any_of(companion.names, is_there)) break;
      // As the hub's own clients note it.
      const fs::path absence = folder_ / ".no_exist" / known_commit() / file;
      if (exists(absence)) continue;
      if (!may_download) return false;
      const DownloadLock lock = begin_download(file);
      if (fetch(known_commit(), std::string(file))) break;
      create_directories(absence.parent_path());
      replace_file(absence, "");
    }
    return true;
  }

 private:
  [[nodiscard]] std::string known_commit() const {
    const std::string commit = first_word_in(folder_ / "refs" / revision_);
    return is_hub_word(commit) ? commit : revision_;
  }

  void remember(const std::string& commit) const {
    if (commit == revision_) return;
    create_directories((folder_ / "refs" / revision_).parent_path());
    replace_file(folder_ / "refs" / revision_, commit);
  }

  [[nodiscard]] DownloadLock begin_download(std::string_view file) const {
    for (const char* variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
      std::string value = setting(variable);
      std::ranges::transform(value, value.begin(), g_ascii_tolower);
      if (holds({"1", "true", "yes", "on"}, value))
        refuse(file, fmt::format("{} is set", variable));
      if (!value.empty()) break;
    }
    return DownloadLock(hub_cache() / ".locks" / folder_.filename());
  }

  [[noreturn]] void refuse(std::string_view file, const std::string& reason) const {
    throw InputError(fmt::format(
        "hf:{0} is not in the cache {1}, and its {2} cannot be downloaded: {3}. Fetch it with 'hf "
        "download {0}', or give a folder that holds it",
        repository_, printable(hub_cache().string()), file, printable(reason)));
  }

  [[noreturn]] void refuse_without_weights() const {
    throw InputError(fmt::format(
        "hf:{0} has no {1} at {2}, and flowrun reads no pickles. Name a revision that has one, "
        "such as hf:{0}@refs/pr/1, or a folder that transformers' save_pretrained wrote",
        repository_, weights_file, revision_));
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard): a caller that gives the commit knows it.
  std::string require(const std::string& revision, const std::string& file) const {
    if (const auto commit = fetch(revision, file)) return *commit;
    throw InputError(fmt::format("the hub has no {} for hf:{}@{} (404); check the name", file,
                                 repository_, revision_));
  }

  /// Puts the file into the cache, and returns the commit that it is from; nothing if the hub has
  /// no such file.
  [[nodiscard]] std::optional<std::string> fetch(const std::string& revision,
                                                 const std::string& file) const {
    if (exists(folder_ / "snapshots" / revision / file)) return revision;
    const DownloadRequest request{
        .address = fmt::format("{}/{}/resolve/{}/{}", setting("HF_ENDPOINT", default_endpoint),
                               repository_, with_slashes_as("%2F", revision), file),
        .token = hub_token(),
        .part = hub_cache() / ".locks" / folder_.filename() /
                (digest_of(revision + "/" + file) + ".incomplete"),
        .label = file};
    // Only a commit's file is sure to be what an earlier command began to download.
    if (revision.size() != commit_digits) remove(request.part);
    DownloadResult result;
    try {
      result = download(request);
    } catch (const CannotStart&) {
      refuse(file, "curl is not installed");
    }
    if (result.status == 404) return std::nullopt;
    if (result.status == 401 || result.status == 403) refuse_access(result);
    if (!result.failure.empty()) refuse(file, result.failure);
    std::string commit = result.header("x-repo-commit");
    if (!is_hub_word(commit)) refuse(file, "the hub names no commit");
    create_directories(folder_ / "snapshots" / commit);
    sync_path(request.part);
    rename(request.part, folder_ / "snapshots" / commit / file);
    return commit;
  }

  [[noreturn]] void refuse_access(const DownloadResult& result) const {
    const bool gated = result.header("x-error-code") == "GatedRepo";
    throw InputError(
        fmt::format("hf:{} {} ({}). {}, and {}", repository_,
                    gated ? "is gated" : "does not exist, or is private", result.status,
                    gated ? "Accept its terms on its page" : "Check the name",
                    hub_token().empty() ? "give your token in HF_TOKEN or with 'hf auth login'"
                                        : "see that your token may read it"));
  }

  std::string repository_;
  std::string revision_;
  fs::path folder_;
};

}  // namespace

std::set<std::string> shards_in(const fs::path& folder) {
  const fs::path index = folder / index_file;
  std::set<std::string> shards;
  if (!is_regular_file(index)) return shards;
  const auto contents = nlohmann::json::parse(read_file(index), nullptr, false);
  if (!contents.contains("weight_map")) return shards;
  for (const nlohmann::json& file : contents["weight_map"]) {
    if (!file.is_string() || !is_hub_word(file.get<std::string>())) return {};
    shards.insert(file.get<std::string>());
  }
  return shards;
}

RegisterHubCompanion::RegisterHubCompanion(HubCompanion (*describe)()) noexcept {
  hub_companions().push_back(describe());
}

fs::path hub_snapshot(std::string_view name, bool may_download) {
  const HubModel model(name);
  if (may_download && !has_whole_model(model.snapshot())) model.download_model();
  fs::path snapshot = model.snapshot();
  const auto is_settled = [&](const HubCompanion& companion) {
    return !companion.concerns(snapshot) || model.settle(companion, may_download);
  };
  if (!has_whole_model(snapshot) || !std::ranges::all_of(hub_companions(), is_settled)) return {};
  return snapshot;
}

fs::path hub_file(std::string_view name, std::string_view file) {
  const HubModel model(name);
  if (!exists(model.snapshot() / file)) model.download_file(std::string(file));
  return model.snapshot() / file;
}

}  // namespace flowrun
