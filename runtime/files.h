#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// File operations that report every failure, as a std::system_error that names the path.
namespace flowrun {

std::string read_file(const std::filesystem::path& file);

/// Returns once the bytes are on the disk.
void write_file(const std::filesystem::path& file, std::string_view bytes);

/// Readers see the old file or the new one, never a part, even after a crash.
void replace_file(const std::filesystem::path& file, std::string_view bytes);

void append_file(const std::filesystem::path& file, std::string_view bytes);

/// Makes a file's content, or a folder's entries, last through a power cut.
void sync_path(const std::filesystem::path& path);

}  // namespace flowrun
