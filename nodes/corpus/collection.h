#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nodes/corpus/field_reader.h"
#include "nodes/corpus/field_rules.h"
#include "nodes/corpus/split.h"
#include "nodes/corpus/twins.h"
#include "runtime/digest.h"
#include "runtime/node.h"
#include "runtime/random.h"

namespace flowrun {

struct EvaluatedData;

struct CollectionRequest {
  enum class Split { all, train, valid };
  struct Part {
    std::string path;
    std::optional<double> weight = {};
    std::string encoding = {};
    std::string root = {};
  };

  std::vector<Part> parts;
  std::vector<std::string> extensions = {};  ///< All files if empty.
  std::vector<std::string> fields = {};
  Split split = Split::all;
  SplitRule split_rule = {};
  std::optional<std::int64_t> limit = {};
  bool unique_names = false;  ///< Whether `Collection::unique_name` is needed.
  std::optional<NamePattern> pattern = {};
  std::vector<FieldRule> rules = {};  ///< Applied before the split. Their fields are in `fields`.
  bool spread = false;                ///< The `limit` takes evenly spaced files.
  FieldSources field_sources = {};
  /// Tells, after the rules, which of these paths to take.
  std::function<std::vector<bool>(const std::vector<std::string>&)> admit = {};
  /// Training leaves out the twins of what is held out, and of what these requests take.
  bool keeps_apart = true;
  std::vector<std::shared_ptr<const EvaluatedData>> evaluated = {};
  bool segments = true;
  std::vector<std::string> path_fields = {};  ///< Those of `fields` that name files.
  double item_seconds = 0;  ///< A recording comes once an epoch for each such stretch, if not 0.

  [[nodiscard]] ListingRequest listing(const Part& part, std::vector<std::string> columns) const {
    return {part.path, extensions, std::move(columns), part.encoding, part.root, segments};
  }
};

/// The data of a flow that a training evaluates.
struct EvaluatedData {
  std::string node;    ///< Its source, as "flow.node".
  bool is_run = true;  ///< The evaluation is not switched off.
  CollectionRequest request;
};

/// The files of one or more listings that a flow uses, numbered in a fixed order.
class Collection {
 public:
  /// Throws InputError.
  explicit Collection(const CollectionRequest& request);

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// In an epoch, where a long recording may come several times.
  [[nodiscard]] std::int64_t slots() const { return slots_; }
  /// Likely mistakes in the request, which the user should hear of.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  /// What was left out of training, and why.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  /// Of the recordings that its own split, or an evaluation's, holds out.
  [[nodiscard]] const std::set<std::uint64_t>& held_keys() const { return held_keys_; }

  /// The file at a slot of a shuffled epoch. Parts with weights get that share of the slots, and
  /// each goes through all its files before it repeats one.
  [[nodiscard]] std::int64_t shuffled(const Random& order, std::int64_t epoch,
                                      std::int64_t slot) const;

  /// The same in order, and without weights.
  [[nodiscard]] std::int64_t in_order(std::int64_t slot) const;

  [[nodiscard]] std::string path(std::int64_t file) const;
  /// Relative to the listing's root; with several parts, below a folder for each.
  [[nodiscard]] std::string name(std::int64_t file) const;
  /// The name, numbered where that keeps it apart from others that differ only in extension.
  [[nodiscard]] std::string unique_name(std::int64_t file) const;
  /// Changes when the file's size or its row in the manifest does.
  [[nodiscard]] std::string stamp(std::int64_t file) const;
  /// What lies behind the files, as far as a sample tells. Throws IoError.
  [[nodiscard]] std::vector<Source::Content> contents() const;
  /// A file's path without the place of its listing.
  [[nodiscard]] std::string name_of_path(const std::string& path) const;

  /// The requested fields, from the name, the manifest or else the sidecar. Throws BadItem if one
  /// is missing, or the name does not fit the pattern.
  [[nodiscard]] std::vector<Literal> fields(std::int64_t file) const;
  /// A path that is written beside the file, in its row of a manifest or its sidecar.
  [[nodiscard]] std::string path_beside(std::int64_t file, const std::string& written) const;
  /// Throws BadItem for a file that was named, and was not there when the run started.
  void check_exists(std::int64_t file) const;

 private:
  struct Part {
    std::shared_ptr<const Listing> listing;
    std::vector<std::uint32_t> rows;
    std::string folder;
    std::string encoding;
    std::int64_t slots = 0;  ///< In an epoch.
    /// For each file, the turns up to its last; empty if every file has one turn.
    std::vector<std::int64_t> turn_ends;

    [[nodiscard]] std::int64_t turns() const {
      return turn_ends.empty() ? std::ssize(rows) : turn_ends.back();
    }
    [[nodiscard]] std::int64_t file_of_turn(std::int64_t turn) const;
    [[nodiscard]] FieldReader::Place place() const { return {listing.get(), folder, encoding}; }
  };

  [[nodiscard]] std::pair<const Part*, std::int64_t> locate(std::int64_t file) const;
  void name_folders(const CollectionRequest& request);
  void apply_rules(const CollectionRequest& request);
  void admit(const CollectionRequest& request);
  /// Returns the files of the other side.
  std::vector<ListedFiles> split(const CollectionRequest& request);
  void keep_apart_from(const EvaluatedData& evaluated);
  /// Returns how many there are, but leaves them all if none would be left.
  std::int64_t drop_twins(const std::vector<ListedFiles>& others);
  void apply_limit(const CollectionRequest& request);
  [[nodiscard]] std::int64_t count_rows() const;
  [[nodiscard]] std::uint64_t digest_of_file(std::int64_t file, const ContentSample& sample) const;
  void share_slots(const CollectionRequest& request);
  /// The name, with the start of the segment if the recording has others.
  [[nodiscard]] std::string name_with_segment(std::int64_t file) const;
  void number_clashing_names();

  std::vector<Part> parts_;
  FieldReader fields_;
  std::vector<std::string> warnings_;
  std::int64_t size_ = 0;
  std::int64_t slots_ = 0;
  std::map<std::int64_t, std::string> numbered_names_;
  std::vector<std::string> notes_;
  std::set<std::uint64_t> held_keys_;
  /// Alive until the evaluations are built, which then share them.
  std::vector<std::shared_ptr<const Listing>> evaluated_listings_;
};

}  // namespace flowrun
