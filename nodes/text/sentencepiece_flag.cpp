#include <array>
#include <cstddef>

// LibTorch exports FLAGS_minloglevel as an int that it never reads, and SentencePiece as a larger
// object. The loader gives both the first one that it finds. If that is LibTorch's, SentencePiece's
// constructor overwrites the flags behind it, and LibTorch then aborts where it should throw. This
// library comes before both, so they get room enough here.
namespace flowrun {

// NOLINTNEXTLINE(misc-use-internal-linkage): only the loader refers to it.
alignas(std::max_align_t) std::array<std::byte, 256> shared_log_flag asm("FLAGS_minloglevel");

}  // namespace flowrun
