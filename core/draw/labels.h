#pragma once

#include <string>
#include <string_view>

#include "core/draw/diagram.h"

// The words in a drawing.
namespace flowrun::draw {

/// Users' text made printable, and cut short if it is long.
std::string shown_text(std::string_view text);

/// Adds users' text, broken into lines of about `width` characters.
void add_text(Lines& lines, Line::Kind kind, std::string_view text, std::size_t width = 32);

/// Each starts with the name, and the type below it.
Lines titled(std::string_view name, std::string_view type);
Lines flow_lines(const GraphFlow& flow);

/// The type, with the method, optimizer or flow that the node works on.
std::string type_text(const GraphNode& node);

/// Adds the wires that are more than a name.
void add_expressions(Lines& lines, const GraphNode& node, const GraphFlow& flow);

/// Adds `when`, `every` and `otherwise`.
void add_conditions(Lines& lines, const GraphNode& node, const GraphFlow& flow, const Graph& graph);

/// "output → input", or one of them if it says it all.
std::string port_text(const std::string& output, const std::string& input);

}  // namespace flowrun::draw
