#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "nodes/io/read_array.h"
#include "nodes/sources/files.h"
#include "runtime/node.h"
#include "runtime/registry.h"

// Nodes that read from one .npy table for the whole collection.
namespace flowrun {
namespace {

/// Runs of digits compare as numbers: "2.png" comes before "10.png".
bool counts_before(std::string_view one, std::string_view other) {
  const auto take_number = [](std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    const std::string_view number =
        digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
    return std::pair(number.size(), number);
  };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  while (!one.empty() && !other.empty()) {
    if (is_digit(one.front()) && is_digit(other.front())) {
      const auto first = take_number(one);
      const auto second = take_number(other);
      if (first != second) return first < second;
      continue;
    }
    if (one.front() != other.front()) return one.front() < other.front();
    one.remove_prefix(1);
    other.remove_prefix(1);
  }
  return one.size() < other.size();
}

OptionSpec table_option(std::string help) {
  return {.name = "table", .kind = OptionKind::path, .help = std::move(help), .harmless = true};
}

class LoadRowNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "load_row",
        .help =
            "An item's annotation from a .npy table that has one row for each of the flow's files.",
        .inputs = {{"name", "The item's `name`"}},
        .outputs = per_item({{"row", "float32, or int64 for whole numbers"}}),
        .options = {table_option(
            "Its rows are in the order of the names, with 2.png before 10.png")},
        .placement = Placement::data,
        .reads_files = true};
  }

  explicit LoadRowNode(const NodeSetup& setup) : table_(read_table(setup.options.text("table"))) {
    const GraphNode& source = setup.flow.nodes[0];
    const CollectionRequest request =
        lists_files(source) ? files_request(source) : CollectionRequest{};
    if (request.parts.size() != 1)
      throw InputError("it needs a flow that lists the files of one path");
    listing_ = list_files(request.listing(request.parts[0], request.fields));
    const FileTable& files = listing_->files;
    if (files.size() != table_.size(0)) {
      throw InputError(fmt::format(
          "the table '{}' has {} rows, but there are {} files, so no row can be trusted",
          printable(setup.options.text("table")), table_.size(0), files.size()));
    }
    std::vector<std::uint32_t> in_order(files.size());
    std::iota(in_order.begin(), in_order.end(), 0U);
    std::ranges::stable_sort(in_order, counts_before,
                             [&](std::uint32_t file) { return files.name(file); });
    rows_.resize(in_order.size());
    for (std::uint32_t row = 0; row < in_order.size(); ++row) rows_[in_order[row]] = row;
  }

  void run(Call& call) override {
    const std::string& name = call.in("name").text();
    const FileTable& files = listing_->files;
    const auto file = std::ranges::partition_point(
        rows_, [&](const std::uint32_t& row) { return files.name(&row - rows_.data()) < name; });
    if (file == rows_.end() || files.name(file - rows_.begin()) != name)
      throw InputError(
          fmt::format("no file is named {}; wire the source's `name`", in_quotes(name)));
    const Tensor row = table_[*file];
    if (!all_finite(row)) throw BadItem("its row of the table holds NaN or infinite numbers");
    call.out("row", row);
  }

 private:
  Tensor table_;
  std::shared_ptr<const Listing> listing_;
  std::vector<std::uint32_t> rows_;  ///< By the file's place in the listing.
};

class LookUpNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "look_up",
        .help =
            "Replaces each whole number by that row of a .npy table. One outside it is a bad file.",
        .inputs = {{"indices", "It may have any shape"}},
        .outputs = per_item(
            {{"value", "It has the shape of `indices`; rows of several numbers add a first axis"}}),
        .options = {table_option("[rows] or [rows, channels]")},
        .placement = Placement::data};
  }

  explicit LookUpNode(const NodeSetup& setup) : table_(read_table(setup.options.text("table"))) {
    if (table_.dim() > 2) throw InputError("the table must have one or two axes");
  }

  void run(Call& call) override {
    const Tensor indices = call.in("indices").tensor().to(at::kLong);
    if (((indices < 0) | (indices >= table_.size(0))).any().item<bool>())
      throw BadItem(fmt::format("it holds an index outside the table's {} rows", table_.size(0)));
    const Tensor rows = table_.index({indices});
    call.out("value", table_.dim() == 1 ? rows : rows.movedim(-1, 0));
  }

 private:
  Tensor table_;
};

const Register<LoadRowNode> load_row_type;
const Register<LookUpNode> look_up_type;

}  // namespace
}  // namespace flowrun
