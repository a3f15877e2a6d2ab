#include "nodes/io/walk.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

/// A run's folder, or the clips that a flow without one wrote. They hold copies of held-out items.
bool holds_records(const std::filesystem::path& folder) {
  constexpr const char* step_folder = "step-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]";
  return is_run_folder(folder) || (folder.parent_path().filename() == "audio" &&
                                   ::fnmatch(step_folder, folder.filename().c_str(), 0) == 0);
}

class Walk {
 public:
  Walk(const std::string& root, const std::vector<std::string>& pattern, const VisitFile& visit)
      : root_(root), pattern_(&pattern), visit_(&visit) {}

  void run() {
    // A link to a folder above the root must not bring in all that lies beside it.
    std::error_code error;
    for (auto above = std::filesystem::canonical(root_, error); above.has_relative_path();) {
      above = above.parent_path();
      first_visit(above);
    }
    waiting_.emplace(std::pair(false, ""), with_skips({0}));
    while (!waiting_.empty()) {
      const auto next = waiting_.extract(waiting_.begin());
      if (first_visit(root_ / next.key().second)) enter(next.key().second, next.mapped());
    }
  }

 private:
  /// The places in the pattern that a path can have reached.
  using Places = std::set<std::size_t>;

  [[nodiscard]] Places with_skips(Places places) const {
    for (std::size_t i = 0; i + 1 < pattern_->size(); ++i) {
      if ((*pattern_)[i] == "**" && places.contains(i)) places.insert(i + 1);
    }
    return places;
  }

  [[nodiscard]] Places advance(const Places& places, const std::string& name) const {
    Places next;
    for (const std::size_t place : places) {
      const std::string& wildcard = (*pattern_)[place];
      if (::fnmatch(wildcard.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
      next.insert(place + 1);
      if (wildcard == "**") next.insert(place);
    }
    return with_skips(std::move(next));
  }

  bool first_visit(const std::filesystem::path& folder) {
    struct stat status = {};
    return ::stat(folder.c_str(), &status) != 0 ||
           visited_.emplace(status.st_dev, status.st_ino).second;
  }

  void enter(const std::string& folder, const Places& places) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(root_ / folder, error), end;
         !error && entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      Places next = advance(places, name);
      if (next.empty() || name == "lost+found") continue;
      const bool matches = next.erase(pattern_->size()) > 0;
      struct stat status = {};
      const bool exists = ::stat(entry->path().c_str(), &status) == 0;
      if (!exists && (errno == EIO || errno == ESTALE)) {
        fail(entry->path(), {errno, std::generic_category()});
      }
      if (exists && S_ISDIR(status.st_mode)) {
        const auto goes_to_any_depth = [this](std::size_t place) {
          return (*pattern_)[place] == "**";
        };
        if (next.empty() ||
            (std::ranges::any_of(places, goes_to_any_depth) && holds_records(entry->path())))
          continue;
        waiting_.emplace(std::pair(entry->is_symlink(), folder + name + "/"), std::move(next));
      } else if (matches) {
        (*visit_)(folder + name, exists ? &status : nullptr);
      }
    }
    if (error) fail(root_ / folder, error);
  }

  [[noreturn]] static void fail(const std::filesystem::path& path, std::error_code error) {
    throw InputError(fmt::format("cannot read {}: {}", printable(path.string()), error.message()));
  }

  std::filesystem::path root_;
  const std::vector<std::string>* pattern_;
  const VisitFile* visit_;
  // Real folders before links, then by name: which name a folder gets never depends on luck.
  std::map<std::pair<bool, std::string>, Places> waiting_;
  std::set<std::pair<dev_t, ino_t>> visited_;
};

}  // namespace

void walk_files(const std::string& root, const std::vector<std::string>& pattern,
                const VisitFile& visit) {
  Walk(root, pattern, visit).run();
}

}  // namespace flowrun
