#pragma once

#include "nodes/codes/code_file.h"
#include "nodes/codes/packed_codes.h"

// The compressed format of Meta's `encodec` package, without its language model.
namespace flowrun {

std::int64_t ecdc_bytes(const CodeLayout& layout);
/// A layout without a length gets the open-ended form of live_codes.h.
std::unique_ptr<CodeWriter> write_ecdc(OutputFile& file, const CodeLayout& layout);

struct EcdcHeader {
  CodeLayout layout;  ///< Its length is 0 in the open-ended form.
  std::int64_t end;
};

EcdcHeader read_ecdc_header(const ReadBytes& read, const CodecFacts& model);
/// `size` is that of a file; a pipe has none.
std::unique_ptr<CodeReader> open_ecdc(ReadBytes read, std::optional<std::int64_t> size,
                                      const CodecFacts& model);

}  // namespace flowrun
