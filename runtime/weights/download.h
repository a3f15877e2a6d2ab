#pragma once

#include <filesystem>
#include <map>
#include <string>

// Fetches one file of a hub with `curl`.
namespace flowrun {

struct DownloadRequest {
  std::string address;
  std::string token;
  /// Gets the bytes. What it holds already is taken for the file's start.
  std::filesystem::path part;
  std::string label;  ///< For the progress bar.
};

struct DownloadResult {
  std::string failure;  ///< Empty if the part is now the whole file.
  int status = 0;       ///< Of the last answer; 0 if there was none.
  /// Of all answers along the redirects, by their names in lower case. The first of a name counts.
  std::map<std::string, std::string> headers = {};

  [[nodiscard]] std::string header(const std::string& name) const;
};

/// Tries again while the hub is busy or the connection drops, and checks the size and the hash that
/// the hub tells. A part stays behind only if a later download can go on from it.
DownloadResult download(const DownloadRequest& request);

}  // namespace flowrun
