#pragma once

#include <functional>
#include <string>

#include "nodes/io/input_file.h"

namespace flowrun {

struct TarMember {
  std::string name;
  InputFile::Window data;
};

/// Visits the regular files of an uncompressed tar file, or of several that were joined. Where it
/// is damaged or cut short, it throws BadItem after the members that are whole.
void read_tar(const std::shared_ptr<const InputFile>& file,
              const std::function<void(TarMember)>& visit);

}  // namespace flowrun
