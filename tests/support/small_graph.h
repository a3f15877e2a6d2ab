#pragma once

#include <string>

namespace flowrun::test {

/// Trains the model `m` (y = w * x) towards y = 0 on the numbers 0 to 7, two at a time. Tests
/// append nodes to it, and change its keys by their paths.
inline const std::string small_graph = R"toml(
[params]
steps = 6

[model.m]
type = "scale"

[optimizer.o]
type   = "adam"
models = ["m"]
lr     = 0.1

[flow.train]
steps = "${steps}"

[train.item]
type = "numbers"
size = 8

[train.prepare]
type = "hook"
in   = "item"

[train.data]
type = "batch"
in.x = "prepare"
size = 2

[train.y]
type  = "forward"
model = "m"
in.x  = "data.x"

[train.loss]
type = "expr"
in   = "mean(y ** 2)"

[train.backward]
type      = "backward"
in        = "loss"
optimizer = "o"

[train.update]
type = "update"
in   = "backward"
)toml";

/// Appended to `small_graph`: a probe with these wires.
inline std::string probe(const std::string& wires) {
  return "\n[train.probe]\ntype = \"probe\"\nin = { " + wires + " }\n";
}

}  // namespace flowrun::test
