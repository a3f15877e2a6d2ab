#pragma once

#include <string_view>

#include "nodes/io/input_file.h"

namespace flowrun {

bool is_parquet_name(std::string_view name);

/// The files that a Hugging Face table embeds, as a shard in the temporary folder. The other
/// columns are each sample's JSON. The last few results are kept. Throws BadItem or IoError.
std::shared_ptr<const InputFile> parquet_as_tar(const std::shared_ptr<const InputFile>& table);

}  // namespace flowrun
