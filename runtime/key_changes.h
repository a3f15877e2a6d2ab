#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

/// How one key of stored runs reads in this release. nodes/key_changes.cpp has the table.
struct KeyChange {
  enum class Kind {
    /// It is gone, or no longer takes the value `other`, in TOML. That value is now the default or
    /// the only behaviour, and any other is refused. Without `other`, the key is simply dropped.
    retired,
    renamed,  ///< It is now `other`. With an empty key, the type is.
    derived,  ///< A run that lacks it has its value under the whole key `other`.
    /// New runs get another value, and a run that has `other`, in TOML, keeps that. A run of format
    /// 1 that lacks the key counts as having it.
    kept,
    /// The same for a key that the recipes have come to set, so only the command line overrules it.
    added,
  };

  Kind kind;
  /// Of the nodes, models or optimizers that have the key. If empty, `key` and `other` start at the
  /// top of the graph, as when a recipe renames a node.
  std::string type;
  std::string key;  ///< With all the keys below it.
  std::string other = {};
};

/// This release's, in the order in which they apply.
std::vector<KeyChange>& key_changes();

/// One of these at namespace scope adds to them. Graph files may then still have the options that
/// are retired or renamed.
struct RegisterKeyChanges {
  explicit RegisterKeyChanges(std::vector<KeyChange> (*list)()) noexcept;
};

/// Rewrites a stored run's settings as this release would have listed them.
void upgrade_settings(std::vector<Setting>& stored, int format,
                      const std::vector<KeyChange>& changes = key_changes());

/// Gives the graph's nodes the `kept` values of a stored run, unless they have one of their own.
void keep_stored_options(Graph& graph, const std::vector<Setting>& stored,
                         const std::vector<KeyChange>& changes = key_changes());

}  // namespace flowrun
