#pragma once

#include "nodes/codes/code_file.h"

// The compressed format of Meta's `encodec` package, without its language model.
namespace flowrun {

std::int64_t ecdc_bytes(const CodeLayout& layout);

std::unique_ptr<CodeWriter> write_ecdc(PartialFile& file, const CodeLayout& layout);
std::unique_ptr<CodeReader> open_ecdc(FileCursor file, const CodecFacts& model);

}  // namespace flowrun
