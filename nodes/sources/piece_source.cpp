#include "nodes/sources/piece_source.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "nodes/sources/files.h"

namespace flowrun {

NodeSpec PieceSource::spec_with(std::string type, std::string help, std::vector<PortSpec> own) {
  NodeSpec spec = file_source_spec();
  spec.type = std::move(type);
  spec.help = std::move(help);
  spec.outputs = per_item(std::move(own));
  spec.outputs.push_back(spread_as(Spread::items, {"path", "The file"}));
  spec.outputs.push_back(
      spread_as(Spread::items, {"name", "The file's path within the collection, made unique"}));
  spec.options.push_back(
      {"seconds", OptionKind::integer, "The length of a piece", 10, between(1, 86'400)});
  return spec;
}

PieceSource::PieceSource(const NodeSetup& setup,
                         const std::function<std::int64_t(const std::string&)>& count)
    : files_(files_request(setup.node)), max_bad_share_(setup.options.number("max_bad_share")) {
  if (setup.flow.trains) throw InputError("a flow that trains cannot take files piece by piece");
  for (std::int64_t file = 0; file < files_.size(); ++file) {
    std::int64_t pieces = 1;
    try {
      files_.check_exists(file);
      pieces = count(files_.path(file));
    } catch (const BadItem& bad) {
      // Among others, it fails again as one piece, and is then skipped like any bad item.
      if (files_.size() == 1) {
        throw InputError(fmt::format("cannot read '{}': {}", printable(files_.path(file)),
                                     printable(bad.what())));
      }
    }
    first_pieces_.push_back(first_pieces_.back() + pieces);
  }
}

double PieceSource::bad_share_limit() const {
  return max_bad_share_ * static_cast<double>(files_.size()) / static_cast<double>(size());
}

void PieceSource::list(const std::function<void(std::string_view, std::string_view)>& visit) const {
  for (std::int64_t file = 0; file < files_.size(); ++file)
    visit(files_.name(file), files_.stamp(file));
}

void PieceSource::run(Call& call) {
  Item& item = call.item();
  const std::int64_t slot = item.slot % size();
  const auto next = std::ranges::upper_bound(first_pieces_, slot);
  const std::int64_t file = next - first_pieces_.begin() - 1;
  item.source = files_.path(file);
  item.piece = {.index = slot - first_pieces_[file], .count = *next - first_pieces_[file]};
  files_.check_exists(file);
  call.out("path", item.source);
  call.out("name", files_.unique_name(file));
  read_piece(call);
}

}  // namespace flowrun
