#include "nodes/eval/pesq.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/subprocess.h"
#include "nodes/io/helper_python.h"

namespace flowrun {

std::optional<double> wide_band_pesq(const SignalPair& signals) {
  constexpr std::int64_t rate = 16'000;
  // The reference code holds 50 utterances of at least 0.2 s, and writes past its arrays with more.
  constexpr std::int64_t most_seconds = 20;
  constexpr int status_without_package = 3;
  const std::vector<std::string> command = python_command("pesq_scores.py");
  const SignalPair mono = signals.mono_at(rate);
  double sum = 0;
  double count = 0;
  mono.for_each_stretch(most_seconds * rate, [&](std::int64_t begin, std::int64_t end) {
    const Tensor both = mono.read(begin, end).contiguous();
    ProgramResult result{.exit_status = status_without_package};
    try {
      result =
          run_program(command, {static_cast<const char*>(both.const_data_ptr()), both.nbytes()});
    } catch (const CannotStart& error) {
      result.errors = error.what();
    }
    if (result.exit_status == status_without_package)
      throw PesqMissing(
          fmt::format("PESQ is left out; to get it, run: {} -m pip install pesq", command.front()));
    if (!result.succeeded) throw std::runtime_error("the package pesq failed: " + result.errors);
    if (result.output.size() <= 1) return;
    sum += std::stod(result.output);
    ++count;
  });
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace flowrun
