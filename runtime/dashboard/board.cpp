#include "runtime/dashboard/board.h"

#include <algorithm>

namespace flowrun {
namespace {

bool are_the_same_file(const Summary::Content& one, const Summary::Content& other) {
  const auto source_of = [](const Summary::Content& content) {
    const auto* clip = std::get_if<SoundClip>(&content);
    return clip != nullptr ? clip->source : "";
  };
  return !file_of(one).empty() && file_of(one) == file_of(other) &&
         source_of(one) == source_of(other);
}

}  // namespace

std::string_view file_of(const Summary::Content& content) {
  if (const auto* clip = std::get_if<SoundClip>(&content)) return clip->wav;
  const auto* picture = std::get_if<Picture>(&content);
  return picture != nullptr ? std::string_view(picture->png) : std::string_view();
}

void Board::add(Summary summary) {
  if (const double* number = std::get_if<double>(&summary.content)) {
    const auto [place, is_new] = curve_places_.try_emplace(summary.tag, curves_.size());
    if (is_new) curves_.push_back({summary.tag, {}});
    curves_[place->second].curve.add(summary.step, *number);
    return;
  }
  const auto [place, is_new] = exhibit_places_.try_emplace(summary.tag, exhibits_.size());
  if (is_new) exhibits_.push_back({summary.tag, {}});
  std::vector<Version>& versions = exhibits_[place->second].versions;
  const bool is_file = !file_of(summary.content).empty();
  if (!is_file && versions.size() > 1) versions.pop_back();
  const bool repeats = !is_new && are_the_same_file(*versions.back().content, summary.content);
  versions.push_back(
      {summary.step, repeats ? versions.back().content
                             : std::make_shared<Summary::Content>(std::move(summary.content))});
  if (!is_file) return;
  while (const std::optional<std::int64_t> step = step_to_drop()) {
    for (Exhibit& exhibit : exhibits_) {
      std::vector<Version>& all = exhibit.versions;
      if (all.size() < 3) continue;
      const auto is_dropped = [&](const Version& version) { return version.step == *step; };
      all.erase(std::remove_if(all.begin() + 1, all.end() - 1, is_dropped), all.end() - 1);
    }
  }
}

std::optional<std::int64_t> Board::step_to_drop() const {
  std::size_t bytes = 0;
  std::map<std::int64_t, std::int64_t> gaps;  // By step: the widest that its loss would leave.
  for (const auto& [tag, versions] : exhibits_) {
    for (std::size_t i = 0; i < versions.size(); ++i) {
      if (i == 0 || versions[i].content != versions[i - 1].content)
        bytes += file_of(*versions[i].content).size();
      if (i == 0 || i + 1 == versions.size() || versions[i].step == best_step_) continue;
      std::int64_t& gap = gaps[versions[i].step];
      gap = std::max(gap, versions[i + 1].step - versions[i - 1].step);
    }
  }
  if (gaps.empty() || (bytes <= most_bytes && gaps.size() <= most_steps)) return std::nullopt;
  return std::ranges::min_element(gaps, {}, [](const auto& gap) { return gap.second; })->first;
}

const Board::Version* Board::newest(const std::string& tag) const {
  const auto place = exhibit_places_.find(tag);
  return place == exhibit_places_.end() ? nullptr : &exhibits_[place->second].versions.back();
}

}  // namespace flowrun
