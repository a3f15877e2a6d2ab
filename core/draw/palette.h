#pragma once

#include <string_view>

#include "core/draw/diagram.h"

// The colours that all formats share.
namespace flowrun::draw::palette {

constexpr Swatch model_call{"#d6e6ff", "model call"};
constexpr Swatch gradients{"#ffe0cc", "gradients"};
constexpr Swatch weights{"#e9dcf7", "model or optimizer"};
constexpr Swatch switched_off{"#e6e6e6", "switched off"};
constexpr Swatch mistake{"#ffd4d4", "mistake"};

constexpr std::string_view plain = "#ffffff";
constexpr std::string_view data_lane = "#e6f4e6";
constexpr std::string_view step_lane = "#eff3fa";
constexpr std::string_view background_lane = "#faf3dc";

constexpr std::string_view outline = "#555555";
constexpr std::string_view faint = "#bfc3ca";
constexpr std::string_view error = "#c00000";

constexpr std::string_view of(Line::Kind kind) {
  if (kind == Line::Kind::detail) return "#444444";
  if (kind == Line::Kind::expression) return "#204a87";
  if (kind == Line::Kind::condition) return "#963c00";
  return kind == Line::Kind::error ? error : "#000000";
}

constexpr std::string_view of(Arrow::Kind kind) {
  if (kind == Arrow::Kind::weights) return "#8250b8";
  if (kind == Arrow::Kind::tap) return faint;
  return kind == Arrow::Kind::loose ? error : outline;
}

}  // namespace flowrun::draw::palette
