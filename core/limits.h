#pragma once

#include <cstddef>

// What a graph may ask for. Each limit is far above real use; docs/language.md lists them.
namespace flowrun::limits {

constexpr std::size_t file_bytes = 1 << 20;
/// Files read for one graph, through `include` and `extends` together.
constexpr std::size_t files = 256;
constexpr std::size_t file_depth = 32;
/// Parts of one dotted key, and levels of tables and lists inside each other.
constexpr std::size_t key_depth = 32;
constexpr std::size_t table_keys = 5000;
constexpr std::size_t expression_bytes = 16 << 10;
/// Brackets inside each other, and operators in a chain.
constexpr std::size_t expression_depth = 200;
/// Values and operations in one expression, with its defines put in.
constexpr std::size_t expression_parts = 20'000;
/// Defines that use each other in a chain.
constexpr std::size_t define_depth = 32;
/// Params that are defined through each other.
constexpr std::size_t param_depth = 32;
/// One value after `${...}`.
constexpr std::size_t value_bytes = 1 << 20;
/// All values together, after `${...}` and subgraphs.
constexpr std::size_t expanded_bytes = 4 << 20;
constexpr std::size_t subgraph_depth = 16;
/// Rounds of a `repeat`, times those of the repeats around it.
constexpr std::size_t rounds = 1'000'000;
/// Flows that evaluate each other in a chain.
constexpr std::size_t eval_depth = 16;
/// Over all flows, with subgraphs expanded.
constexpr std::size_t nodes = 5000;
/// Messages reported for one graph.
constexpr std::size_t diagnostics = 100;

}  // namespace flowrun::limits
