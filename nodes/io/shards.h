#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "nodes/io/input_file.h"

// WebDataset shards: tar files in which neighbours whose names agree up to the first dot of the
// file name form one sample. A member's path is "<shard>.tar/<its name>". A Parquet file is read as
// the tar file that it is converted to.
namespace flowrun {

bool is_shard_name(std::string_view name);
bool is_shard_member(const std::string& path);
/// The shard of such a member.
std::string shard_of(const std::string& member);

/// Visits the members that are items, and returns a warning or nothing; see `visit_items`. A shard
/// that is damaged adds a name that can only be opened as a bad file.
std::string list_shard(
    const std::string& shard, const std::vector<std::string>& extensions,
    const std::function<void(const std::string& name, std::int64_t bytes)>& visit);

/// Null if the path names no member. Suffixes match in any letter case. Throws BadItem or IoError.
std::shared_ptr<const InputFile> open_shard_member(const std::string& path);

/// Whether the sample has this member.
bool shard_has_member(const std::string& path);

/// "a/7.mask.png" for "a/7.image.png" and "mask.png", in a shard or a folder. Throws BadItem if
/// there is no such file.
std::string sibling_file(const std::string& path, std::string_view suffix);
/// The same without looking.
std::string sibling_path(const std::string& path, std::string_view suffix);

}  // namespace flowrun
