#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "runtime/dashboard/board.h"
#include "runtime/store/scores.h"

// What the report and the comparison are made of. Each is the files of page/, with its data as JSON
// for their script to lay out.
namespace flowrun {

using PageJson = nlohmann::json;

/// A page's sounds and pictures, each once, as far as they fit.
class Attachments {
 public:
  explicit Attachments(std::size_t room) : room_(room) {}

  /// Its number, or null if there is no room.
  PageJson add(std::string_view bytes);
  /// A line of base64 for each.
  [[nodiscard]] const std::string& lines() const { return lines_; }

 private:
  std::size_t room_;
  std::map<std::string, std::size_t> numbers_;  ///< By checksum.
  std::string lines_;
};

PageJson curve_json(const Curve& curve);
PageJson curves_json(const Board& board);
/// Null for what no page shows.
PageJson exhibit_json(const std::string& tag, const Board::Version& version,
                      Attachments& attachments);
PageJson best_json(const std::optional<BestScore>& best);

std::string filled_page(std::string_view page_template, const PageJson& data,
                        const Attachments& attachments);

/// The build generates these.
std::string_view report_template();
std::string_view compare_template();

}  // namespace flowrun
