#include "nodes/corpus/field_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "core/encoding.h"
#include "core/text.h"
#include "nodes/corpus/sidecar.h"
#include "nodes/io/names.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

bool is_plain_integer(std::string_view text) {
  return text.size() <= std::numeric_limits<std::int64_t>::digits10 &&
         text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// "loops/solo_trumpet-03.flac" gives "loops solo trumpet": numbers only tell files apart.
std::string words_of_name(std::string_view name, const std::string& encoding) {
  std::vector<std::string> words;
  try {
    // A name from a manifest has been decoded with it.
    words = words_of(decode_text(without_extension(name), is_utf8(name) ? "" : encoding));
  } catch (const NotText&) {
    throw BadItem("its name is not in UTF-8; name its encoding with the option `encoding`");
  }
  if (!std::ranges::all_of(words, is_plain_integer)) std::erase_if(words, is_plain_integer);
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

FieldReader::FieldReader(const std::vector<std::string>& fields, FieldSources sources,
                         std::optional<NamePattern> pattern)
    : columns_(fields),
      fields_(fields.size()),
      sources_(std::move(sources)),
      pattern_(std::move(pattern)) {
  for (std::size_t field = 0; field < fields_; ++field) field_of_column_.push_back(field);
  for (std::size_t field = 0; field < fields_; ++field) {
    for (const std::string& alias : sources_.aliases[fields[field]]) {
      columns_.push_back(alias);
      field_of_column_.push_back(field);
    }
  }
}

std::vector<std::string> FieldReader::survey(const std::vector<Place>& places) {
  if (pattern_) find_integer_fields(*pattern_, places);
  std::vector<std::string> warnings;
  for (std::size_t field = 0; field < fields_; ++field) {
    const auto from_name = sources_.from_name.find(columns_[field]);
    if (from_name == sources_.from_name.end() || from_name->second || any_file_has(field, places))
      continue;
    from_name->second = true;
    const std::string_view example = places[0].listing->files.name(0);
    warnings.push_back(fmt::format(
        "no manifest column or JSON sidecar gives the field {}, so it is made from the files' "
        "names, as in {}",
        in_quotes(columns_[field]),
        in_quotes(is_utf8(example) ? words_of_name(example, {}) : std::string(example))));
  }
  return warnings;
}

void FieldReader::find_integer_fields(const NamePattern& pattern,
                                      const std::vector<Place>& places) {
  is_integer_.assign(pattern.fields().size(), true);
  bool any_fits = false;
  std::string name;
  for (const auto& [listing, folder, encoding] : places) {
    for (std::int64_t row = 0; row < listing->files.size(); ++row) {
      name.assign(folder).append(listing->files.name(row));
      const auto texts = pattern.match(name);
      if (!texts) continue;
      any_fits = true;
      for (std::size_t i = 0; i < texts->size(); ++i) {
        if (!is_plain_integer((*texts)[i])) is_integer_[i] = false;
      }
    }
  }
  if (any_fits) return;
  throw InputError(fmt::format("no file's name fits the pattern {}; one is {}",
                               in_quotes(pattern.text()), in_quotes(name)));
}

bool FieldReader::any_file_has(std::size_t field, const std::vector<Place>& places) const {
  for (const Place& place : places) {
    for (std::int64_t row = 0; row < place.listing->files.size(); ++row) {
      try {
        if (!find(place, row)[field].is<Literal::None>()) return true;
      } catch (const BadItem&) {
        return true;  // A broken sidecar was meant to give it, and must be reported.
      }
    }
  }
  return false;
}

std::vector<Literal> FieldReader::find(const Place& place, std::int64_t row) const {
  const std::string listed_name(place.listing->files.name(row));
  std::vector<Literal> cells = place.listing->files.fields(row);
  cells.resize(columns_.size());
  const auto give = [&](const std::string& field, const Literal& value) {
    const auto column =
        static_cast<std::size_t>(std::ranges::find(columns_, field) - columns_.begin());
    if (column < fields_) cells[column] = value;
  };
  if (pattern_) {
    const std::string name = place.folder + listed_name;
    const auto texts = pattern_->match(name);
    if (!texts) throw BadItem("its name does not fit the pattern " + in_quotes(pattern_->text()));
    for (std::size_t i = 0; i < texts->size(); ++i) {
      const std::string text((*texts)[i]);
      give(pattern_->fields()[i],
           is_integer_[i] ? Literal(std::int64_t{std::stoll(text)}) : Literal(text));
    }
  }
  for (const auto& [field, in_force] : sources_.from_name) {
    if (in_force) give(field, words_of_name(listed_name, place.encoding));
  }
  std::vector<Literal> values(fields_);
  const auto is_unset = [](const Literal& value) { return value.is<Literal::None>(); };
  const auto complete_with = [&](const std::vector<Literal>& found) {
    for (std::size_t column = 0; column < found.size(); ++column) {
      if (Literal& value = values[field_of_column_[column]]; is_unset(value)) value = found[column];
    }
    return std::ranges::none_of(values, is_unset);
  };
  if (complete_with(cells)) return values;
  const std::string file = place.listing->file(row);
  fill_from_json_sidecar(file, columns_, cells, place.encoding);
  if (complete_with(cells)) return values;
  const bool is_of_manifest = !place.listing->files.columns.empty();
  if (!is_of_manifest &&
      complete_with(tables_->fields_of(*place.listing, row,
                                       {.fields = columns_, .encoding = place.encoding})))
    return values;
  fill_from_text_sidecars(file, columns_, cells, place.encoding);
  complete_with(cells);
  return values;
}

std::vector<Literal> FieldReader::read(const Place& place, std::int64_t row) const {
  std::vector<Literal> values = find(place, row);
  for (std::size_t field = 0; field < fields_; ++field) {
    if (!values[field].is<Literal::None>()) continue;
    std::vector<std::string> names = sources_.aliases.at(columns_[field]);
    names.insert(names.begin(), columns_[field]);
    throw_field_missing(names);
  }
  return values;
}

}  // namespace flowrun
