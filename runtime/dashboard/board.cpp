#include "runtime/dashboard/board.h"

namespace flowrun {

void Board::add(Summary summary) {
  if (const double* number = std::get_if<double>(&summary.content)) {
    const auto [place, is_new] = curve_places_.try_emplace(summary.tag, curves_.size());
    if (is_new) curves_.push_back({summary.tag, {}});
    curves_[place->second].curve.add(summary.step, *number);
    return;
  }
  const auto [place, is_new] = exhibit_places_.try_emplace(summary.tag, exhibits_.size());
  if (is_new) exhibits_.emplace_back();
  Exhibit& exhibit = exhibits_[place->second];
  if (exhibit.size() == 2) exhibit.pop_back();
  exhibit.push_back(std::move(summary));
}

const Summary* Board::newest(const std::string& tag) const {
  const auto place = exhibit_places_.find(tag);
  return place == exhibit_places_.end() ? nullptr : &exhibits_[place->second].back();
}

}  // namespace flowrun
