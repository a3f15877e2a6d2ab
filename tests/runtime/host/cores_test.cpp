#include "runtime/host/cores.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

TEST(CpuQuota, IsTheTightestOfTheGroupsAbove) {
  TempFolder folder;
  folder.write("member", "0::/pods/job\n");
  folder.write("groups/pods/job/cpu.max", "max 100000\n");
  EXPECT_TRUE(std::isinf(cpu_quota(folder / "member", folder / "groups")));
  folder.write("groups/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(folder / "member", folder / "groups"), 2.5);
}

TEST(CpuQuota, IsReadFromGroupsOfTheFirstVersion) {
  TempFolder folder;
  folder.write("member", "5:memory:/job\n4:cpu,cpuacct:/job\n");
  folder.write("groups/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  folder.write("groups/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(folder / "member", folder / "groups"), 3);
}

}  // namespace

}  // namespace flowrun::test
