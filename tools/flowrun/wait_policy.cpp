// Idle OpenMP threads spin for milliseconds by default. On a busy or small machine they then take
// the cores from the data workers and from each other, and a step slows tenfold. OpenMP reads its
// settings while it is being loaded, so the program starts itself again with a shorter spin, before
// any library has initialised. A policy that the user has set is left alone.
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <string_view>

namespace flowrun {
namespace {

// Neither the C nor the C++ library is initialised yet, so nothing here allocates.
void restart_with_short_spin(int /*argc*/, char** argv, char** environment) {
  static std::array<const char*, 8192> extended{"GOMP_SPINCOUNT=10000", "KMP_BLOCKTIME=1"};
  std::size_t size = 2;
  for (char** entry = environment; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    for (const char* name : {"OMP_WAIT_POLICY=", "GOMP_SPINCOUNT=", "KMP_BLOCKTIME="}) {
      if (setting.starts_with(name)) return;
    }
    if (size + 1 == extended.size()) return;
    extended[size++] = *entry;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the program's path as a number.
  const auto* program = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  ::execve(program, argv, const_cast<char* const*>(extended.data()));
}

[[gnu::used, gnu::section(".preinit_array")]] const auto before_libraries =
    &restart_with_short_spin;

}  // namespace
}  // namespace flowrun
