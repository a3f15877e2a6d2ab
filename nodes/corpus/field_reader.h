#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nodes/corpus/folder_tables.h"
#include "nodes/corpus/listing.h"
#include "nodes/corpus/name_pattern.h"

namespace flowrun {

/// Where else a field's value may come from.
struct FieldSources {
  std::map<std::string, std::vector<std::string>> aliases = {};
  /// Fields that are the words of the file's name: always, or else only if no file has them.
  std::map<std::string, bool> from_name = {};
};

/// Finds a file's fields in its name, its row of a manifest, its sidecars or its folder's table.
class FieldReader {
 public:
  FieldReader(const std::vector<std::string>& fields, FieldSources sources,
              std::optional<NamePattern> pattern);

  /// What to ask of a manifest: the fields, and then their aliases.
  [[nodiscard]] const std::vector<std::string>& columns() const { return columns_; }

  /// One of the listings that will be read, and what stands before its names.
  struct Place {
    const Listing* listing;
    std::string folder;
    std::string encoding;
  };
  /// Settles what depends on all files, so that flows which keep different ones agree. Returns
  /// warnings, and throws InputError.
  std::vector<std::string> survey(const std::vector<Place>& places);

  /// Throws BadItem if a field is missing, or the name does not fit the pattern.
  [[nodiscard]] std::vector<Literal> read(const Place& place, std::int64_t row) const;

 private:
  void find_integer_fields(const NamePattern& pattern, const std::vector<Place>& places);
  /// One value for each field, which may be unset.
  [[nodiscard]] std::vector<Literal> find(const Place& place, std::int64_t row) const;
  [[nodiscard]] bool any_file_has(std::size_t field, const std::vector<Place>& places) const;

  std::vector<std::string> columns_;
  std::vector<std::size_t> field_of_column_;
  std::size_t fields_;
  FieldSources sources_;
  std::optional<NamePattern> pattern_;
  std::vector<bool> is_integer_;  ///< For each field of the pattern.
  std::shared_ptr<FolderTables> tables_ = std::make_shared<FolderTables>();
};

}  // namespace flowrun
