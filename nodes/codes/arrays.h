#pragma once

#include "nodes/codes/code_file.h"

// Codes as plain arrays: `codes` [codebooks, frames], `length` [1] and, if the model normalizes,
// `scale` [segments]. A .npy file holds them one after the other, and only `codes` is required.
namespace flowrun {

std::unique_ptr<CodeWriter> write_npy_codes(OutputFile& file, const CodeLayout& layout);
std::unique_ptr<CodeWriter> write_safetensors_codes(OutputFile& file, const CodeLayout& layout);

std::unique_ptr<CodeReader> open_npy_codes(FileCursor file, const CodecFacts& model);
std::unique_ptr<CodeReader> open_safetensors_codes(FileCursor file, const CodecFacts& model);

}  // namespace flowrun
