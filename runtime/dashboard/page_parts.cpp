#include "runtime/dashboard/page_parts.h"

#include <glib.h>

#include "core/text.h"

namespace flowrun {
namespace {

PageJson content_json(const Summary::Content& content, Attachments& attachments) {
  if (const auto* clip = std::get_if<SoundClip>(&content)) {
    return {{"kind", "clip"},
            {"file", attachments.add(clip->wav)},
            {"rate", clip->rate},
            {"source", printable(clip->source)}};
  }
  if (const auto* picture = std::get_if<Picture>(&content)) {
    return {{"kind", "picture"},
            {"file", attachments.add(picture->png)},
            {"width", picture->width},
            {"height", picture->height}};
  }
  const auto* histogram = std::get_if<Histogram>(&content);
  if (histogram == nullptr || histogram->edges.empty()) return nullptr;
  std::vector<std::int64_t> counts;
  for (const double count : histogram->counts) counts.push_back(static_cast<std::int64_t>(count));
  return {{"kind", "histogram"},           {"min", histogram->min},
          {"max", histogram->max},         {"sum", histogram->sum},
          {"squares", histogram->squares}, {"from", histogram->edges.front()},
          {"to", histogram->edges.back()}, {"counts", counts}};
}

/// Without a '<', nothing in the JSON can end the element that holds it.
void append_json(std::string& page, const PageJson& json) {
  for (const char c : json.dump(-1, ' ', false, PageJson::error_handler_t::replace)) {
    if (c == '<') {
      page += "\\u003c";
    } else {
      page += c;
    }
  }
}

}  // namespace

PageJson Attachments::add(std::string_view bytes) {
  const std::string checksum = checksum_of(bytes);
  if (numbers_.contains(checksum)) return numbers_.at(checksum);
  if (bytes.size() > room_) return nullptr;
  room_ -= bytes.size();
  g_autofree const char* text =
      g_base64_encode(reinterpret_cast<const guchar*>(bytes.data()), bytes.size());
  lines_.append(text).push_back('\n');
  return numbers_.emplace(checksum, numbers_.size()).first->second;
}

PageJson curve_json(const Curve& curve) {
  PageJson points = PageJson::array();
  for (const Curve::Stretch& stretch : curve.stretches())
    points.push_back(PageJson::array({stretch.step, stretch.mean, stretch.min, stretch.max}));
  return points;
}

PageJson curves_json(const Board& board) {
  PageJson curves = PageJson::array();
  for (const auto& [tag, curve] : board.curves())
    curves.push_back({{"tag", tag}, {"last", curve.last()}, {"points", curve_json(curve)}});
  return curves;
}

PageJson exhibit_json(const std::string& tag, const Board::Version& version,
                      Attachments& attachments) {
  PageJson entry = content_json(*version.content, attachments);
  if (!entry.is_null()) entry.update({{"tag", tag}, {"step", version.step}});
  return entry;
}

PageJson best_json(const std::optional<BestScore>& best) {
  if (!best) return nullptr;
  return {{"step", best->step}, {"metric", printable(best->metric)}, {"value", best->value}};
}

std::string filled_page(std::string_view page_template, const PageJson& data,
                        const Attachments& attachments) {
  std::string page;
  const auto copy_up_to = [&](std::string_view slot) {
    const std::size_t place = page_template.find(slot);
    page += page_template.substr(0, place);
    page_template.remove_prefix(place + slot.size());
  };
  copy_up_to("{{data}}");
  append_json(page, data);
  copy_up_to("{{attachments}}");
  return page.append(attachments.lines()).append(page_template);
}

}  // namespace flowrun
