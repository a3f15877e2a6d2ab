#include "nodes/io/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace flowrun {

std::shared_ptr<const InputFile> make_scratch_file() {
  std::string name = std::filesystem::temp_directory_path() / "flowrun-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw_io_error("cannot make a temporary file", errno);
  ::unlink(name.c_str());
  return std::make_shared<const InputFile>(descriptor);
}

void write_scratch_file(const InputFile& file, std::string_view bytes) {
  const ssize_t written = ::write(file.descriptor(), bytes.data(), bytes.size());
  if (written != std::ssize(bytes))
    throw_io_error("cannot write into the temporary folder", written < 0 ? errno : ENOSPC);
}

}  // namespace flowrun
