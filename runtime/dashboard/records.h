#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// TFRecord, the framing of an event file: a length and a payload, each with a checksum.
namespace flowrun {

std::string frame_record(std::string_view payload);

/// Hands over each payload in turn, until one is damaged or cut short, or `keep` returns false.
/// Returns the bytes that the kept records take.
std::uintmax_t read_records(const std::filesystem::path& file,
                            const std::function<bool(std::string_view)>& keep);

}  // namespace flowrun
