#include "nodes/io/item_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/io/names.h"
#include "nodes/io/shards.h"
#include "runtime/node.h"
#include "runtime/result_writer.h"
#include "runtime/threading.h"

namespace flowrun {

PortSpec ItemFile::input() {
  return {"path", "The file; with `folder`, a relative name whose extension is replaced"};
}

OptionSpec ItemFile::suffix_option(std::string_view example) {
  return {
      .name = "suffix",
      .kind = OptionKind::text,
      .help = fmt::format(R"(Reads this file of the same sample instead, such as "{}")", example),
      .optional = true};
}

OptionSpec ItemFile::folder_option() {
  return {.name = "folder",
          .kind = OptionKind::path,
          .help = "Has a file for each item, under the item's name",
          .optional = true,
          .harmless = true};
}

ItemFile::ItemFile(const NodeSetup& setup, std::vector<std::string> extensions)
    : options_(&setup.options), extensions_(std::move(extensions)) {
  if (!options_->has("folder")) return;
  const std::string folder = options_->text("folder");
  if (!std::filesystem::is_directory(folder))
    throw InputError(fmt::format("'{}' is no folder", printable(folder)));
  setup.files.results().protect(folder, extensions_);
}

std::string ItemFile::operator()(const std::string& given) const {
  if (options_->has("suffix")) return sibling_file(given, options_->text("suffix"));
  if (!options_->has("folder")) return given;
  const std::string stem =
      fmt::format("{}/{}.", options_->text("folder"), without_extension(given));
  const WaitingForFile waiting;
  for (std::string extension : extensions_) {
    if (std::filesystem::exists(stem + extension)) return stem + extension;
    std::ranges::transform(extension, extension.begin(), [](unsigned char letter) {
      return static_cast<char>(std::toupper(letter));
    });
    if (std::filesystem::exists(stem + extension)) return stem + extension;
  }
  constexpr std::size_t most_named = 8;
  if (extensions_.size() > most_named)
    throw BadItem(fmt::format("it has no {}{}, in that or another format", printable(stem),
                              extensions_.front()));
  throw BadItem(fmt::format("it has no {}{}", printable(stem), fmt::join(extensions_, " or .")));
}

std::string about_file(const Call& call, const std::string& path, const std::string& message) {
  if (path == call.item().source) return message;
  return fmt::format("the file '{}' that goes with it: {}", printable(path), message);
}

void read_for_item(const Call& call, const std::string& path,
                   const std::function<void(const std::string&)>& read) {
  try {
    read(path);
  } catch (const BadItem& error) {
    throw BadItem(about_file(call, path, error.what()));
  } catch (const IoError& error) {
    throw IoError(about_file(call, path, error.what()));
  }
}

}  // namespace flowrun
