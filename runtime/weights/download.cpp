#include "runtime/weights/download.h"

#include <fmt/format.h>
#include <glib.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <iostream>
#include <thread>

#include "core/subprocess.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::int64_t bytes_in(const std::filesystem::path& file) {
  std::error_code missing;
  const auto size = static_cast<std::int64_t>(file_size(file, missing));
  return missing ? 0 : size;
}

/// What curl has noted of the answers so far.
struct Answers {
  DownloadResult result;
  std::string hash;        ///< Of the whole file; may be empty.
  std::int64_t size = -1;  ///< The same; negative if it is unknown.

  explicit Answers(const std::filesystem::path& log) {
    std::map<std::string, std::string> last;
    std::ifstream lines(log);
    for (std::string name, value; lines >> name && std::getline(lines, value);) {
      value = g_strstrip(value.data());
      if (name.starts_with("HTTP/")) {
        result.status = static_cast<int>(g_ascii_strtoll(value.c_str(), nullptr, 10));
        last.clear();
        continue;
      }
      std::ranges::transform(name, name.begin(), g_ascii_tolower);
      name.pop_back();
      result.headers.emplace(name, last[name] = value);
    }
    // A storage server behind a redirect has tags of its own, so only the hub's count.
    hash = result.header("x-linked-etag");
    if (hash.empty() && !result.headers.contains("location")) hash = result.header("etag");
    hash.erase(0, hash.find('"') + 1);
    std::erase(hash, '"');
    const std::string& range = last["content-range"];
    std::string total = result.header("x-linked-size");
    if (total.empty())
      total = range.empty() ? last["content-length"] : range.substr(range.find('/') + 1);
    if (!total.empty()) size = g_ascii_strtoll(total.c_str(), nullptr, 10);
  }
};

/// The hub gives a large file's SHA-256, and a small one's id in git.
bool has_hash(const std::filesystem::path& file, const std::string& hash) {
  constexpr std::size_t sha1_digits = 40;
  constexpr std::size_t sha256_digits = 64;
  if (hash.size() != sha1_digits && hash.size() != sha256_digits) return true;
  const bool is_blob = hash.size() == sha1_digits;
  const std::unique_ptr<GChecksum, decltype(&g_checksum_free)> sum(
      g_checksum_new(is_blob ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256), g_checksum_free);
  const auto add = [&](const std::string& bytes, std::streamsize count) {
    g_checksum_update(sum.get(), reinterpret_cast<const guchar*>(bytes.data()), count);
  };
  const std::string blob = fmt::format("blob {}", bytes_in(file)) + '\0';
  if (is_blob) add(blob, std::ssize(blob));
  std::ifstream stream(file, std::ios::binary);
  std::string block(std::size_t{1} << 20U, '\0');
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) add(block, stream.gcount());
  return hash == g_checksum_get_string(sum.get());
}

void show_progress(const DownloadRequest& request, std::int64_t total) {
  constexpr std::int64_t width = 24;
  const std::int64_t done = std::min(bytes_in(request.part), total);
  std::cerr << fmt::format("\r{:.32} [{:<{}}] {} of {} MB\x1b[K", printable(request.label),
                           std::string(done * width / total, '#'), width, done / 1'000'000,
                           total / 1'000'000);
}

ProgramResult run_curl(const DownloadRequest& request, const std::filesystem::path& log,
                       std::vector<std::string> words) {
  words.insert(words.begin(), {"curl", "--silent", "--show-error", "--fail", "--location",
                               "--connect-timeout", "20", "--speed-time", "120", "--header", "@-",
                               "--dump-header", log, "--url", request.address});
  // The token goes by standard input, where other users cannot see it.
  return run_program(words, request.token.empty() ? "" : "Authorization: Bearer " + request.token);
}

ProgramResult fetch_body(const DownloadRequest& request, const std::filesystem::path& log) {
  auto running = std::async(std::launch::async, [&] {
    return run_curl(request, log, {"--continue-at", "-", "--output", request.part});
  });
  bool shown = false;
  while (running.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
    const Answers answers(log);
    if (::isatty(STDERR_FILENO) == 0 || answers.size <= 0) continue;
    show_progress(request, answers.size);
    shown = true;
  }
  if (shown) std::cerr << "\r\x1b[K";
  return running.get();
}

DownloadResult download_once(const DownloadRequest& request) {
  const std::filesystem::path log = request.part.string() + ".headers";
  const std::int64_t before = bytes_in(request.part);
  std::filesystem::remove(log);
  const ProgramResult curl = fetch_body(request, log);
  auto [result, hash, size] = Answers(log);
  const bool answered = result.status / 100 == 2;
  if (answered && result.header("x-repo-commit").empty()) {
    // Mirrors may describe a file only in answer to HEAD, where the hub's own client asks.
    run_curl(request, log, {"--head"});
    const Answers described(log);
    result.headers["x-repo-commit"] = described.result.header("x-repo-commit");
    hash = described.hash;
    size = described.size;
  }
  std::filesystem::remove(log);

  bool keeps_part = false;
  if (answered && result.header("x-repo-commit").empty()) {
    result.failure = "the answer is no hub's; a proxy may want you to sign in";
  } else if (!curl.succeeded) {
    result.failure = "curl failed" + curl.errors.substr(0, curl.errors.find('\n')).erase(0, 4);
    // A server that cannot go on in the middle answers with all of the file, or with 416.
    keeps_part = result.status != 416 && (before == 0 || result.status != 200);
  } else if ((size >= 0 && bytes_in(request.part) != size) || !has_hash(request.part, hash)) {
    result.failure = "it arrived with another size or hash than the hub tells";
  } else {
    keeps_part = true;
  }
  if (!keeps_part) std::filesystem::remove(request.part);
  return result;
}

bool may_pass(const DownloadResult& failed) {
  const int status = failed.status;
  if (status / 100 == 2) return !failed.header("x-repo-commit").empty();
  return status / 100 == 3 || status == 408 || status == 416 || status == 429 || status >= 500;
}

}  // namespace

std::string DownloadResult::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

DownloadResult download(const DownloadRequest& request) {
  constexpr int most_failures = 4;
  constexpr gint64 longest_wait = 60;
  bool was_reached = false;
  std::int64_t furthest = 0;
  for (int failures = 0;;) {
    DownloadResult result = download_once(request);
    was_reached = was_reached || result.status != 0;
    if (const std::int64_t size = bytes_in(request.part); size > furthest) {
      furthest = size;
      failures = 0;
    }
    const bool again = result.status == 0 ? was_reached : may_pass(result);
    if (result.failure.empty() || !again || ++failures == most_failures) return result;
    const gint64 asked = g_ascii_strtoll(result.header("retry-after").c_str(), nullptr, 10);
    std::this_thread::sleep_for(
        std::chrono::seconds(std::clamp<gint64>(asked, failures, longest_wait)));
  }
}

}  // namespace flowrun
