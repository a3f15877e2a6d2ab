#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/literal.h"
#include "core/report.h"

// The words that the language keeps for itself.
namespace flowrun {

/// Keys of a graph file's top level. Every other table there holds a flow's or subgraph's nodes.
inline const std::vector<std::string> top_level_keys = {
    "format",    "extends", "include", "plugins", "params",   "preset", "model",
    "optimizer", "state",   "init",    "flow",    "subgraph", "define"};

/// Keys that any node may have beside its options.
inline const std::vector<std::string> node_keys = {"type",  "in",        "when",  "every",
                                                   "needs", "otherwise", "after", "remove"};

/// A param written as a table with one of these keys is a declaration, not a table value.
inline const std::vector<std::string> param_keys = {"type",    "default", "help", "optional",
                                                    "choices", "min",     "max",  "if_unset"};

/// Names that an expression reads from the run.
inline const std::vector<std::string> run_words = {"step",        "steps",   "epoch",
                                                   "epoch_steps", "updates", "state"};

/// What stands for the file's name in the place of an argument.
inline const std::string command_line = "command line";

inline bool on_command_line(const Location& where) {
  return where.source && where.source->name == command_line;
}

/// Reports a name that is no identifier, a keyword of expressions, or one of `reserved`.
bool check_name(const std::string& name, const Location& where, std::string_view kind,
                const std::vector<std::string>& reserved, Report& report);

/// A param as a table of `param_keys`, however it was written.
Literal as_declaration(const Literal& param);

}  // namespace flowrun
