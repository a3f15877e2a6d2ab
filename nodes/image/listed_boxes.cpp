#include "nodes/image/listed_boxes.h"

#include <filesystem>
#include <set>

#include "nodes/corpus/sidecar.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

/// Without links. A shard's member, or a file that is missing, keeps its path.
std::string real_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.string();
}

void add_given(const std::vector<std::string>& fields, const std::vector<Literal>& cells,
               ListedBoxes::Found& values) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const Literal& cell = cells[i];
    const bool blank = cell.is<std::string>() && trim_spaces(cell.as<std::string>()).empty();
    if (!blank && !cell.is<Literal::None>()) values.emplace_back(fields.at(i), cell);
  }
}

}  // namespace

ListedBoxes::ListedBoxes(const std::vector<ListingRequest>& requests)
    : fields_(requests.at(0).fields), encoding_(requests[0].encoding) {
  for (const ListingRequest& request : requests) {
    const Listing& listing = *listings_.emplace_back(list_files(request));
    for (std::int64_t row = 0; row < listing.files.size(); ++row) {
      rows_.emplace(real_path(listing.root + std::string(listing.files.name(row))),
                    Row{&listing, row});
    }
  }
}

ListedBoxes::Found ListedBoxes::of(const std::string& path) const {
  Found values;
  std::set<std::string> names = {path};
  for (auto [entry, end] = rows_.equal_range(real_path(path)); entry != end; ++entry) {
    const auto [listing, row] = entry->second;
    add_given(fields_, listing->files.fields(row), values);
    names.insert(listing->root + std::string(listing->files.name(row)));
  }
  for (const std::string& name : names) {
    std::vector<Literal> cells(fields_.size());
    fill_from_json_sidecar(name, fields_, cells, encoding_);
    fill_from_text_sidecars(name, fields_, cells, encoding_);
    add_given(fields_, cells, values);
  }
  return values;
}

}  // namespace flowrun
