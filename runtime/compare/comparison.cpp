#include "runtime/compare/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/terminal.h"
#include "core/text.h"
#include "runtime/compare/comparison_page.h"
#include "runtime/compare/run_record.h"
#include "runtime/host/console.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

/// A graph file may have been edited between two runs that have the same params.
void add_edited_keys(std::vector<RunRecord>& runs) {
  std::set<std::string> keys;
  for (const RunRecord& one : runs) {
    for (const RunRecord& other : runs) {
      if (&one == &other || one.choices != other.choices || other.settings.empty()) continue;
      for (const Setting& setting : one.settings) {
        const Setting* theirs = find_setting(other.settings, setting.key);
        if (theirs != nullptr ? theirs->value != setting.value && !setting.key.ends_with(".after")
                              : setting.key.ends_with(".type"))
          keys.insert(setting.key);
      }
    }
  }
  for (RunRecord& run : runs) {
    for (const Setting& setting : run.settings) {
      if (keys.contains(setting.key)) run.choices.emplace_back(setting.key, setting.value);
    }
  }
}

/// The best run comes first, and those without a score last. Scores of different kinds have no
/// order.
bool rank_runs(std::vector<RunRecord>& runs) {
  std::set<std::pair<std::string, bool>> kinds;
  for (const RunRecord& run : runs) {
    if (run.best) kinds.emplace(run.best->metric, run.best->lowest);
  }
  if (kinds.size() != 1) return false;
  std::ranges::stable_sort(runs, {}, [](const RunRecord& run) {
    if (!run.best) return std::pair(true, 0.0);
    return std::pair(false, run.best->lowest ? run.best->value : -run.best->value);
  });
  return true;
}

/// Adds a column for each name that any run has a text for. Unless `even_if_equal`, it leaves out
/// those in which all runs agree.
void add_columns(const std::vector<NamedTexts>& of_runs, bool even_if_equal, TextRows& table) {
  std::set<std::string> done;
  for (const NamedTexts& texts : of_runs) {
    for (const auto& [name, text] : texts) {
      if (!done.insert(name).second) continue;
      std::vector<std::string> cells;
      for (const NamedTexts& theirs : of_runs) {
        const auto found = std::ranges::find(theirs, name, &NamedTexts::value_type::first);
        cells.push_back(found == theirs.end() || found->second.empty() ? "-" : found->second);
      }
      if (!even_if_equal && std::ranges::count(cells, cells[0]) == std::ssize(cells)) continue;
      table[0].push_back(name);
      for (std::size_t row = 0; row < cells.size(); ++row) table[row + 1].push_back(cells[row]);
    }
  }
}

TextRows comparison_table(const std::vector<RunRecord>& runs) {
  TextRows table = {{"run"}};
  std::vector<NamedTexts> choices;
  std::vector<NamedTexts> steps;
  std::vector<NamedTexts> scores;
  for (const RunRecord& run : runs) {
    table.push_back({run.name});
    choices.push_back(run.choices);
    steps.push_back({{"step", std::to_string(run.step)}});
    if (run.best) steps.back().emplace_back("best at", std::to_string(run.best->step));
    scores.emplace_back();
    for (const auto& [name, value] : run.scores)
      scores.back().emplace_back(name, fmt::format("{:.4g}", value));
  }
  add_columns(choices, /*even_if_equal=*/false, table);
  add_columns(scores, /*even_if_equal=*/true, table);
  add_columns(steps, /*even_if_equal=*/true, table);
  return table;
}

}  // namespace

ResultWriter comparison_writer(const std::vector<std::filesystem::path>& paths, bool overwrite) {
  std::set<std::string> folders;
  for (const std::filesystem::path& path : paths)
    folders.insert(weakly_canonical(absolute(path)) / "");
  return {fmt::format("--compare\n{}", fmt::join(folders, "\n")), overwrite};
}

void compare_runs(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                  const ResultWriter& writer) {
  const std::filesystem::path page = out / comparison_file_name;
  if (!out.empty()) {
    if (exists(out) && !is_directory(out))
      throw InputError(fmt::format("--out {} must be a folder", printable(out.string())));
    writer.check(page);
  }
  std::vector<RunRecord> runs = read_runs(paths);
  add_edited_keys(runs);
  const bool is_ranked = rank_runs(runs);
  const TextRows table = comparison_table(runs);
  Console console;
  if (!out.empty()) {
    create_directories(out);
    writer.write(page, comparison_page(runs, table));
    console.say("Comparison: " + printable(page.string()) + "\n");
  }
  const std::string text = as_table(table);
  console.say(text.substr(0, text.size() - 1));
  if (const std::optional<BestScore>& best = runs[0].best; is_ranked && best && runs.size() > 1) {
    console.say(printable(fmt::format("Best: {}, with {} {:.4g} at step {}", runs[0].name,
                                      best->metric, best->value, best->step)));
  }
}

}  // namespace flowrun
