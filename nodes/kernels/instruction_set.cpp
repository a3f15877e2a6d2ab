#include "nodes/kernels/instruction_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "core/diagnostic.h"
#include "core/environment.h"
#include "core/text.h"

namespace flowrun::kernels {
namespace {

InstructionSet& current_instruction_set() {
  static InstructionSet current =
      choose_instruction_set(environment_variable("FLOWRUN_KERNELS").value_or(""));
  return current;
}

}  // namespace

std::string_view name_of(InstructionSet set) {
  if (set == InstructionSet::aten) return "aten";
  return set == InstructionSet::avx2 ? "avx2" : "avx512";
}

std::vector<InstructionSet> available_instruction_sets() {
  std::vector sets = {InstructionSet::aten};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(InstructionSet::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back(InstructionSet::avx512);
  }
#endif
  return sets;
}

InstructionSet choose_instruction_set(std::string_view name) {
  const std::vector<InstructionSet> sets = available_instruction_sets();
  if (name.empty()) return sets.back();
  std::vector<std::string_view> names;
  for (const InstructionSet set : sets) {
    if (name_of(set) == name) return set;
    names.push_back(name_of(set));
  }
  throw InputError(
      fmt::format("FLOWRUN_KERNELS is '{}', which this CPU cannot run. Unset it, or use one of: {}",
                  printable(name), fmt::join(names, ", ")));
}

InstructionSet instruction_set() { return current_instruction_set(); }

ForcedInstructionSet::ForcedInstructionSet(InstructionSet set)
    : before_(std::exchange(current_instruction_set(), set)) {}

ForcedInstructionSet::~ForcedInstructionSet() { current_instruction_set() = before_; }

}  // namespace flowrun::kernels
