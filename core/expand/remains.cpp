#include "core/expand/remains.h"

#include <cctype>
#include <set>

#include "core/read/table.h"

namespace flowrun {
namespace {

/// The words in a value that could name nodes. It need not parse, so they are picked from its text.
void collect_node_words(const Literal& value, std::set<std::string>& words) {
  for (const Literal::Entry& entry : entries_of(&value)) collect_node_words(entry.value, words);
  if (value.is<Literal::List>()) {
    for (const Literal& element : value.as<Literal::List>()) collect_node_words(element, words);
  }
  if (!value.is<std::string>()) return;
  std::string word;
  char before = ' ';
  for (const char c : value.as<std::string>() + " ") {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      word += c;
      continue;
    }
    // Ports, params, text and functions are no nodes.
    if (!word.empty() && before != '.' && before != '{' && before != '\'' && c != '(')
      words.insert(word);
    word.clear();
    before = c;
  }
}

}  // namespace

void keep_remains(const Literal::Entry& node, const std::string& prefix, const NodeScope& scope,
                  bool left_out, GraphFlow& flow) {
  const std::string name = prefix + node.key;
  std::set<std::string> words;
  for (const char* key : {"in", "when", "needs", "otherwise"}) {
    if (const Literal* value = node.value.find(key)) collect_node_words(*value, words);
  }
  for (const std::string& word : words) {
    if (holds(scope.names(), word)) flow.loose_wires.push_back({prefix + word, name});
  }
  // A subgraph that got as far as its nodes is drawn through them.
  const bool has_nodes = !flow.nodes.empty() && flow.nodes.back().name.starts_with(name + "/");
  const bool has_faulty_nodes =
      !flow.faulty_nodes.empty() && flow.faulty_nodes.back().name.starts_with(name + "/");
  if (!left_out || has_nodes || has_faulty_nodes) return;
  const Literal* type = node.value.find("type");
  flow.faulty_nodes.push_back(
      {name, type != nullptr && type->is<std::string>() ? type->as<std::string>() : "",
       static_cast<int>(flow.nodes.size())});
}

}  // namespace flowrun
