#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/store/checkpoint.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(StoredRuns, OfEveryFormatResumeAndEndWhereAnUnbrokenRunDoes) {
  const std::filesystem::path stored = FLOWRUN_SOURCE_DIR "/tests/data/checkpoints";
  const TempFolder folder;
  for (int format = 1; format <= checkpoint_format; ++format) {
    const std::string name = fmt::format("format-{}", format);
    Trial as_stored{.settings = {.out = folder / ("unbroken-" + name)}};
    // In its stored steps, the commitment weighed `accumulate` times as much beside the balancer.
    if (format == 1)
      as_stored.overrides = {
          "train.backward.in=balanced + where(step < 5, 2, 1) * fake.commitment"};
    ASSERT_EQ(run_graph_file(stored / "graph.toml", as_stored).status, 0);
    const Checkpoint unbroken = read_checkpoint(as_stored.settings.out / "checkpoints/latest");

    using enum std::filesystem::copy_options;
    std::filesystem::copy(stored / name, folder / name, recursive | copy_symlinks);
    const Outcome outcome =
        run_graph_file(stored / "graph.toml", {.settings = {.out = folder / name}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, testing::HasSubstr("from step 5"));

    // The stored steps were taken on another processor, so the numbers agree only up to rounding.
    const Checkpoint resumed = read_checkpoint(folder / name / "checkpoints/latest");
    EXPECT_EQ(resumed.step, 8);
    for (const auto& [file, tensors] : unbroken.files) {
      EXPECT_MATCHES(resumed.files.at(file), tensors, 1e-2) << name << " " << file;
    }
  }
}

}  // namespace
}  // namespace flowrun::test
