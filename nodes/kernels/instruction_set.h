#pragma once

#include <string_view>
#include <vector>

namespace flowrun::kernels {

/// What the hand-tuned kernels run on, narrowest first. `aten` turns them off.
enum class InstructionSet { aten, avx2, avx512 };

std::string_view name_of(InstructionSet set);

/// How many floats a vector holds.
constexpr int lanes_of(InstructionSet set) { return set == InstructionSet::avx512 ? 16 : 8; }

/// Those that this CPU has, narrowest first.
std::vector<InstructionSet> available_instruction_sets();

/// The one called `name`, or the widest if `name` is empty. Throws `InputError` if the CPU lacks
/// it.
InstructionSet choose_instruction_set(std::string_view name);

/// The one in use: the widest, unless the environment variable FLOWRUN_KERNELS names another.
InstructionSet instruction_set();

/// Sets the whole process's instruction set while it lives. No kernel may be running at either end.
class ForcedInstructionSet {
 public:
  explicit ForcedInstructionSet(InstructionSet set);
  ForcedInstructionSet(const ForcedInstructionSet&) = delete;
  ForcedInstructionSet& operator=(const ForcedInstructionSet&) = delete;
  ~ForcedInstructionSet();

 private:
  InstructionSet before_;
};

}  // namespace flowrun::kernels

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot be enclosed.
/// Picks the build of `template <InstructionSet> function` for `set`, which must not be `aten`.
#define FLOWRUN_KERNEL(set, function)                          \
  ((set) == ::flowrun::kernels::InstructionSet::avx512         \
       ? &function<::flowrun::kernels::InstructionSet::avx512> \
       : &function<::flowrun::kernels::InstructionSet::avx2>)
// NOLINTEND(bugprone-macro-parentheses)
