#include "nodes/sources/piece_source.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "nodes/sources/files.h"

namespace flowrun {

NodeSpec PieceSource::spec_with(std::string type, std::string help, std::vector<PortSpec> own) {
  NodeSpec spec = file_source_spec();
  spec.type = std::move(type);
  spec.help = std::move(help);
  own.insert(own.end(), {{"path", "The file"},
                         {"name", "The file's path within the collection, made unique"},
                         {"each", "This round's value of the option `each`"}});
  spec.outputs = per_item(std::move(own));
  spec.options.push_back({"seconds",
                          OptionKind::number,
                          "The length of a piece. Shorter files share a batch, as far as they fit "
                          "into one piece together",
                          10,
                          {.min = 0, .max = 86'400, .above_min = true}});
  spec.options.push_back({.name = "each",
                          .kind = OptionKind::numbers,
                          .help = "Yields every file once for each of these",
                          .optional = true});
  return spec;
}

PieceSource::PieceSource(const NodeSetup& setup,
                         const std::function<double(const std::string&)>& measure)
    : max_bad_share_(setup.options.number("max_bad_share")),
      each_(setup.options.has("each") ? setup.options.numbers("each") : std::vector<double>()),
      is_live_(setup.options.number("seconds") < 1) {
  if (setup.flow.trains) throw InputError("a flow that trains cannot take files piece by piece");
  if (reads_pipe(setup.node)) {
    if (::isatty(STDIN_FILENO) != 0)
      throw InputError("the input - is this terminal; pipe a program into flowrun, or name a file");
    if (each_.size() > 1)
      throw InputError(
          "a pipe can be read only once, and not for each of several values; choose one, as in "
          "bandwidth=6");
    return;
  }
  files_.emplace(files_request(setup.node));
  for (std::int64_t file = 0; file < files_->size(); ++file) {
    double length = 1;
    try {
      files_->check_exists(file);
      length = measure(files_->path(file));
    } catch (const BadItem& bad) {
      // Among others, it fails again as one piece, and is then skipped like any bad item.
      if (files_->size() == 1) {
        throw InputError(fmt::format("cannot read '{}': {}", printable(files_->path(file)),
                                     printable(bad.what())));
      }
    }
    lengths_.push_back(length);
    for (std::int64_t round = 0; round < rounds(); ++round)
      first_pieces_.push_back(first_pieces_.back() + std::llround(std::ceil(length)));
  }
}

FileSource::File PieceSource::file(std::int64_t index) const {
  const std::int64_t own = index / rounds();
  return {files_->path(own), files_->unique_name(own), first_pieces_[index],
          first_pieces_[index + 1] - first_pieces_[index], lengths_[own]};
}

void PieceSource::list(const std::function<void(std::string_view, std::string_view)>& visit) const {
  for (std::int64_t file = 0; file < std::ssize(lengths_); ++file)
    visit(files_->name(file), files_->stamp(file));
}

void PieceSource::run(Call& call) {
  if (is_pipe()) {
    run_on_pipe(call);
    return;
  }
  Item& item = call.item();
  const std::int64_t slot = item.slot % size();
  const std::int64_t index =
      std::ranges::upper_bound(first_pieces_, slot) - first_pieces_.begin() - 1;
  const File own = file(index);
  item.source = own.path;
  item.piece = {.index = slot - own.first_slot, .count = own.pieces, .live = is_live_};
  files_->check_exists(index / rounds());
  call.out("path", item.source);
  call.out("name", own.name);
  if (!each_.empty()) call.out("each", each_[index % rounds()]);
  read_piece(call, files_->name(index / rounds()));
}

void PieceSource::run_on_pipe(Call& call) {
  Item& item = call.item();
  item.source = "stdin";
  if (!last_read_ || last_read_->first.index != item.slot) {
    call.out("path", item.source);
    call.out("name", item.source);
    if (!each_.empty()) call.out("each", each_.front());
    try {
      const bool ends = read_from_pipe(call);
      last_read_ = {{.index = item.slot, .count = item.slot + (ends ? 1 : 2), .live = true},
                    call.outputs()};
    } catch (const BadItem& bad) {
      throw InputError(fmt::format("cannot read the standard input: {}", printable(bad.what())));
    }
  }
  std::tie(item.piece, call.outputs()) = *last_read_;
}

}  // namespace flowrun
