#include "nodes/codes/code_file.h"

#include <fmt/format.h>

#include "nodes/codes/arrays.h"
#include "nodes/codes/ecdc.h"

namespace flowrun {

std::unique_ptr<CodeWriter> write_code_file(OutputFile& file, const std::string& format,
                                            const CodeLayout& layout) {
  if (format == "ecdc") return write_ecdc(file, layout);
  return format == "npy" ? write_npy_codes(file, layout) : write_safetensors_codes(file, layout);
}

std::unique_ptr<CodeReader> open_code_file(const std::string& path, const CodecFacts& model) {
  FileCursor file(InputFile::open(path));
  const std::string start = file.bytes_at(0, 9);
  if (start.empty()) throw BadItem("empty file");
  if (start.starts_with("ECDC")) {
    const std::int64_t size = file.size();
    return open_ecdc([file](std::int64_t offset,
                            std::int64_t count) mutable { return file.bytes_at(offset, count); },
                     size, model);
  }
  if (start.starts_with("\x93NUMPY")) return open_npy_codes(std::move(file), model);
  if (start.size() == 9 && start.back() == '{')
    return open_safetensors_codes(std::move(file), model);
  throw BadItem("it does not start with ECDC, nor as a .npy or .safetensors file of codes");
}

CodeLayout checked_layout(const CodecFacts& model, std::int64_t length, std::int64_t codebooks) {
  constexpr std::int64_t most_samples = std::int64_t{1} << 36U;
  if (length < 1 || length > most_samples)
    throw BadItem(fmt::format("malformed: it claims a length of {} samples", length));
  if (codebooks < 1) throw BadItem(fmt::format("malformed: it claims {} codebooks", codebooks));
  constexpr std::int64_t most_codebooks = 1024;
  if (const std::int64_t most = model.codebooks > 0 ? model.codebooks : most_codebooks;
      codebooks > most) {
    throw BadItem(fmt::format("made by another model: it has {} codebooks, and this one only {}",
                              codebooks, most));
  }
  return {model, length, codebooks};
}

}  // namespace flowrun
