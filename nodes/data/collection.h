#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nodes/data/field_reader.h"
#include "nodes/data/field_rules.h"
#include "runtime/random.h"

namespace flowrun {

struct CollectionRequest {
  enum class Split { all, train, valid };
  struct Part {
    std::string path;
    std::optional<double> weight = {};
  };

  std::vector<Part> parts;
  std::vector<std::string> extensions = {};  ///< All files if empty.
  std::vector<std::string> fields = {};
  Split split = Split::all;
  double valid_share = 0;
  std::optional<std::int64_t> limit = {};
  bool unique_names = false;  ///< Whether `Collection::unique_name` is needed.
  std::optional<NamePattern> pattern = {};
  std::vector<FieldRule> rules = {};  ///< Applied before the split. Their fields are in `fields`.
  bool spread = false;                ///< The `limit` takes evenly spaced files.
  FieldSources field_sources = {};
  /// Tells, after the rules, which of these paths to take.
  std::function<std::vector<bool>(const std::vector<std::string>&)> admit = {};
};

/// The files of one or more listings that a flow uses, numbered in a fixed order.
class Collection {
 public:
  static constexpr std::int64_t max_held_out = 500;

  /// Throws InputError.
  explicit Collection(const CollectionRequest& request);

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Likely mistakes in the request, which the user should hear of.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  /// True for the only file of a part that was to be split.
  [[nodiscard]] bool is_in_both_splits(std::int64_t file) const {
    return locate(file).first->cannot_split;
  }

  /// The file at a slot of a shuffled epoch. Parts with weights get that share of the slots, and
  /// each goes through all its files before it repeats one.
  [[nodiscard]] std::int64_t shuffled(const Random& order, std::int64_t epoch,
                                      std::int64_t slot) const;

  [[nodiscard]] std::string path(std::int64_t file) const;
  /// Relative to the listing's root; with several parts, below a folder for each.
  [[nodiscard]] std::string name(std::int64_t file) const;
  /// The name, numbered where that keeps it apart from others that differ only in extension.
  [[nodiscard]] std::string unique_name(std::int64_t file) const;
  /// Changes when the file's size or its row in the manifest does.
  [[nodiscard]] std::string stamp(std::int64_t file) const;
  /// The requested fields, from the name, the manifest or else the sidecar. Throws BadItem if one
  /// is missing, or the name does not fit the pattern.
  [[nodiscard]] std::vector<Literal> fields(std::int64_t file) const;
  /// Throws BadItem for a file that was only ever named, and is not there.
  void check_exists(std::int64_t file) const;

 private:
  struct Part {
    std::shared_ptr<const Listing> listing;
    std::vector<std::uint32_t> rows;
    std::string folder;
    std::int64_t slots = 0;  ///< In an epoch.
    bool cannot_split = false;

    [[nodiscard]] FieldReader::Place place() const { return {listing.get(), folder}; }
  };

  [[nodiscard]] std::pair<const Part*, std::int64_t> locate(std::int64_t file) const;
  void name_folders(const CollectionRequest& request);
  void apply_rules(const CollectionRequest& request);
  void admit(const CollectionRequest& request);
  void split_and_limit(const CollectionRequest& request);
  void share_slots(const CollectionRequest& request);
  void number_clashing_names();

  std::vector<Part> parts_;
  FieldReader fields_;
  std::vector<std::string> warnings_;
  std::int64_t size_ = 0;
  std::map<std::int64_t, std::string> numbered_names_;
  mutable std::vector<std::atomic<bool>> was_seen_;
};

}  // namespace flowrun
