#include "runtime/models/model_tree.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

struct Branch {
  std::string name;
  std::string description = {};
  std::int64_t parameters = 0;
  bool is_tensor = false;
  std::vector<Branch> children = {};

  /// Makes the way to a dotted name, and counts the parameters in all along it.
  Branch& reach(const std::string& path, std::int64_t count) {
    Branch* branch = this;
    parameters += count;
    for (const std::string& part :
         path.empty() ? std::vector<std::string>() : split_at(path, ".")) {
      const auto found = std::ranges::find(branch->children, part, &Branch::name);
      branch =
          found != branch->children.end() ? &*found : &branch->children.emplace_back(Branch{part});
      branch->parameters += count;
    }
    return *branch;
  }
};

bool is_numbered(const Branch& branch) {
  return branch.name.find_first_not_of("0123456789") == std::string::npos;
}

struct TreeRow {
  std::string name;
  std::string description;
  std::int64_t parameters;
};

void add_rows(Branch branch, std::size_t depth, std::vector<TreeRow>& rows) {
  // A layer's own tensors are told by its description.
  if (!branch.description.empty() && std::ranges::all_of(branch.children, &Branch::is_tensor))
    branch.children.clear();
  if (branch.description.empty() && branch.children.size() == 1) {
    branch.children.front().name.insert(0, branch.name + ".");
    add_rows(std::move(branch.children.front()), depth, rows);
    return;
  }
  rows.push_back({std::string(2 * depth, ' ') + printable(branch.name), branch.description,
                  branch.parameters});
  if (std::ranges::all_of(branch.children, is_numbered)) {
    std::ranges::sort(branch.children, {},
                      [](const Branch& child) { return std::pair(child.name.size(), child.name); });
  }
  for (Branch& child : branch.children) add_rows(std::move(child), depth + 1, rows);
}

/// On a narrow terminal, a long description goes on in the next line.
std::string as_columns(const std::vector<TreeRow>& rows) {
  constexpr std::string_view format = "{:<{}}  {:<{}}  {:>10}\n";
  constexpr std::size_t gaps_and_count = 14;
  constexpr std::size_t narrowest = 20;
  std::size_t names = 0;
  std::size_t descriptions = 0;
  for (const TreeRow& row : rows) {
    names = std::max(names, display_width(row.name));
    descriptions = std::max(descriptions, row.description.size());
  }
  if (const std::optional<std::size_t> width = terminal_width()) {
    const std::size_t room = *width - std::min(*width, names + gaps_and_count);
    descriptions = std::min(descriptions, std::max(room, narrowest));
  }
  std::string text = fmt::format(format, "", names, "", descriptions, "Parameters");
  for (const TreeRow& row : rows) {
    const std::string lines = wrapped(row.description, descriptions, 0);
    const std::vector<std::string> parts = split_at(lines, "\n");
    text += fmt::format(format, row.name, names, parts.at(0), descriptions, row.parameters);
    for (std::size_t i = 1; i < parts.size(); ++i)
      text += fmt::format("{:{}}  {}\n", "", names, parts[i]);
  }
  return text;
}

std::string timing_line(const std::string& method, const Timing& timing) {
  const auto count = [](double frames) {
    return std::isfinite(frames) ? fmt::format("{}", std::floor(std::max(frames, 0.0) + 1e-9))
                                 : "unbounded";
  };
  return fmt::format(
      "{}: stride {}, upsampling {}. In input frames: past {}, lookahead {}, latency {}.\n", method,
      timing.stride, timing.upsampling, count(timing.past), count(timing.future),
      count(timing.latency()));
}

}  // namespace

std::string model_tree(const Model& model, const GraphModel& declared) {
  Branch root{declared.name};
  for (const ModelTensor& entry : model.tensors()) {
    const bool is_parameter = entry.role == ModelTensor::Role::parameter;
    Branch& leaf = root.reach(entry.name, is_parameter ? entry.tensor.numel() : 0);
    leaf.description =
        fmt::format("{}[{}]", is_parameter ? "" : "buffer ", fmt::join(entry.tensor.sizes(), ", "));
    leaf.is_tensor = true;
  }
  for (const auto& [name, layer] : model.layers())
    root.reach(name, 0).description = layer.description;
  root.description = declared.spec->type;

  std::vector<TreeRow> rows;
  add_rows(std::move(root), 0, rows);
  std::string text = as_columns(rows);

  std::string timings;
  for (const MethodSpec& method : declared.spec->methods) {
    if (const std::optional<Timing> timing = model.timing(method.name))
      timings += timing_line(method.name, *timing);
  }
  return timings.empty() ? text : text + "\n" + timings;
}

std::unique_ptr<Model> build_model(const GraphModel& declared, std::uint64_t seed) {
  const Random random =
      Random(seed).at("model").at(declared.copy_of.empty() ? declared.name : declared.copy_of);
  try {
    return Registry::instance().models.at(declared.spec->type)(declared.options, random);
  } catch (const std::exception& error) {
    throw InputError(fmt::format("{}: model '{}': {}", declared.where.str(), declared.name,
                                 plain_message(error)));
  }
}

}  // namespace flowrun
