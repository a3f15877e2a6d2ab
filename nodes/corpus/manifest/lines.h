#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "nodes/corpus/manifest/manifest.h"

namespace flowrun {

/// A manifest's lines in UTF-8, whatever its line ends.
class ManifestLines {
 public:
  static constexpr std::size_t max_line_size = 1U << 20U;

  ManifestLines(ByteSource bytes, std::string name, const std::string& encoding);
  /// Of a file beside the manifest.
  ManifestLines(const ManifestRequest& request, const std::string& name);

  /// The first few hundred bytes at least, as long as no line has been asked for.
  [[nodiscard]] std::string_view start() const { return start_; }
  /// All of the text, in place of its lines.
  std::string take_whole();

  /// The line that many after the next one, without taking it; null past the end.
  const std::string* peek(std::size_t ahead = 0);
  /// Takes the next line; false at the end.
  bool take(std::string& line);
  /// The same, past any that are blank.
  bool take_filled(std::string& line);
  /// The next line that is not blank, without taking it; empty at the end.
  std::string_view first_filled();
  /// The number of the line taken last, from 1.
  [[nodiscard]] std::int64_t number() const { return taken_; }

  /// "<name>, line <line>".
  [[nodiscard]] std::string place(std::int64_t line) const;
  /// Throws InputError.
  [[noreturn]] void fail(std::int64_t line, const std::string& message) const;

 private:
  bool read_line();
  void read_start(std::size_t size);
  void decode_whole(const std::string& encoding);
  [[noreturn]] void fail_to_decode(std::int64_t line, const std::string& encoding) const;

  ByteSource bytes_;
  std::string name_;
  std::string start_;  // All of the text, unless the file is in UTF-8.
  std::string_view rest_;
  bool after_carriage_return_ = false;
  std::deque<std::string> ahead_;
  std::int64_t taken_ = 0;
};

}  // namespace flowrun
