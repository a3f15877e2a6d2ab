#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/literal.h"

// Finding the files that a graph or a command names.
namespace flowrun {

/// The file `name` in `folder`. A bare name such as "encodec" that is no file there may be a
/// graph without its extension, or one of the `recipes`.
std::filesystem::path find_graph(const std::filesystem::path& name,
                                 const std::filesystem::path& folder,
                                 const std::filesystem::path& recipes);

/// The file `name` in `folder`, or else among the `recipes`, so that a copied recipe still finds
/// its subgraphs.
std::filesystem::path find_include(const std::filesystem::path& name,
                                   const std::filesystem::path& folder,
                                   const std::filesystem::path& recipes);

/// The names of the graphs that `find_graph` finds among the recipes.
std::vector<std::string> recipe_names(const std::filesystem::path& recipes);

/// The folder that a graph file's relative names start from: that of a link's target.
std::filesystem::path folder_of_graph(const std::filesystem::path& file);

/// The absolute path of a file beside the graph that `name` is written in, or else in the working
/// directory; `name` itself if it is in neither. A ":member" at its end is kept.
std::string find_named_file(const Literal& name);

}  // namespace flowrun
