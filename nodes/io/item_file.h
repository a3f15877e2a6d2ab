#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/node.h"

namespace flowrun {

/// Finds the file that a loading node reads for an item: the one that it is given, another of the
/// same sample (`suffix`), or one of the same name in a `folder`.
class ItemFile {
 public:
  static PortSpec input();
  static OptionSpec suffix_option(std::string_view example);
  static OptionSpec folder_option();

  /// `extensions` are tried in the folder, in lower and upper case, and no result replaces such a
  /// file. Throws InputError.
  ItemFile(const NodeSetup& setup, std::vector<std::string> extensions);

  /// Throws BadItem.
  std::string operator()(const std::string& given) const;

 private:
  const Options* options_;
  std::vector<std::string> extensions_;
};

/// A message about a file. It is shown under the item's name, so any other file is named in it.
std::string about_file(const Call& call, const std::string& path, const std::string& message);

/// Calls `read` with `path`, and words what it throws with `about_file`.
void read_for_item(const Call& call, const std::string& path,
                   const std::function<void(const std::string&)>& read);

}  // namespace flowrun
