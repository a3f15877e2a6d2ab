#pragma once

#include <string>
#include <vector>

#include "core/spec.h"
#include "core/terminal.h"

// Declarations put into words, the same for the terminal and the reference page.
namespace flowrun {

struct DescribedTable {
  std::vector<std::string> headings;
  TextRows rows;  ///< Each starts with a name.
};

struct DescribedType {
  std::string kind;  ///< "node", "model", "optimizer" or "layer"
  std::string name;
  std::string help;
  std::vector<std::string> notes;
  std::vector<DescribedTable> tables;
};

/// Nodes, models, optimizers and layers, each in the order of their names.
std::vector<DescribedType> describe_types(const Catalog& catalog);

/// The text with a full stop at its end.
std::string as_sentence(std::string text);

/// Indented lines whose cells line up. The last cell is wrapped to fit a terminal.
std::string in_columns(const TextRows& rows);

}  // namespace flowrun
