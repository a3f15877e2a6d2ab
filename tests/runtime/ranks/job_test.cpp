#include "runtime/ranks/job.h"

#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"

namespace flowrun::test {
namespace {

using Variables = std::map<std::string, std::string>;

std::optional<Job> job_in(Variables variables, Variables defaults = {}) {
  variables.merge(defaults);
  return job_from([&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

const Variables of_torchrun{{"RANK", "5"},         {"LOCAL_RANK", "1"},
                            {"WORLD_SIZE", "8"},   {"MASTER_ADDR", "a1"},
                            {"MASTER_PORT", "99"}, {"LOCAL_WORLD_SIZE", "4"}};
const Variables of_srun{{"SLURM_PROCID", "5"},         {"SLURM_LOCALID", "1"},
                        {"SLURM_STEP_NUM_TASKS", "8"}, {"SLURM_STEP_NODELIST", "gpu[03-05,9],b1"},
                        {"SLURM_JOB_ID", "1234"},      {"SLURM_STEP_ID", "0"}};

TEST(Job, IsNoneForAProcessAlone) {
  EXPECT_FALSE(job_in({}));
  EXPECT_FALSE(job_in({{"WORLD_SIZE", "1"}, {"RANK", "0"}}));
  EXPECT_FALSE(job_in({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}}));
  // A batch script that calls flowrun without srun.
  EXPECT_FALSE(job_in({{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}));
  // The shell of `srun --pty bash`.
  EXPECT_FALSE(job_in({{"SLURM_PTY_PORT", "1"}}, of_srun));
}

TEST(Job, OnOneMachineNeedsNoNameForIt) {
  EXPECT_EQ(job_in({{"SLURM_STEP_NUM_NODES", "1"}}, of_srun)->host, "127.0.0.1");
}

TEST(Job, ComesFromTorchrunEvenUnderSrun) {
  Variables both = of_torchrun;
  both.insert({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}});
  const Job job = job_in({{"TORCHELASTIC_USE_AGENT_STORE", "True"}}, both).value();
  EXPECT_THAT(job.place, testing::FieldsAre(5, 8, 1, false));
  EXPECT_EQ(job.host, "a1");
  EXPECT_EQ(job.port, 99);
  EXPECT_FALSE(job.lead_hosts_store);
  EXPECT_FALSE(job.one_machine);
}

TEST(Job, UnderSrunMeetsOnTheFirstMachine) {
  const Job job = job_in(of_srun).value();
  EXPECT_THAT(job.place, testing::FieldsAre(5, 8, 1, true));
  EXPECT_EQ(job.host, "gpu03");
  EXPECT_NE(job.port, job_in({{"SLURM_STEP_ID", "1"}}, of_srun)->port);
  for (const auto& [list, first] :
       Variables{{"a,b", "a"}, {"r[1-2]n[07,9]x", "r1n07x"}, {"n[4]", "n4"}, {"n[4", "n4"}})
    EXPECT_EQ(job_in({{"SLURM_STEP_NODELIST", list}}, of_srun)->host, first);
  EXPECT_EQ(job_in({{"MASTER_ADDR", "fast0"}}, of_srun)->host, "fast0");
}

TEST(Job, NamesTheVariableThatIsWrong) {
  EXPECT_INPUT_ERROR(job_in({{"RANK", "8"}}, of_torchrun), "RANK=8 is no whole number from 0 to 7");
  EXPECT_INPUT_ERROR(job_in({{"MASTER_PORT", "http"}}, of_torchrun), "MASTER_PORT=http");
  EXPECT_INPUT_ERROR(job_in({{"WORLD_SIZE", "2"}, {"RANK", "0"}}), "lacks MASTER_ADDR");
}

}  // namespace
}  // namespace flowrun::test
