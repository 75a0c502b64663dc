#include "service/supervisor/cpu_limit.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace ssl2::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVersion2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

class CpuLimit : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  [[nodiscard]] std::optional<std::uint64_t> limit() const { return cgroup_cpu_limit(root_); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / ("cpu-limit-" + std::to_string(::getpid()));
};

TEST_F(CpuLimit, IsTheLowestAmongTheAncestorsRoundedUp) {
  write("proc/self/mountinfo", kVersion2);
  write("proc/self/cgroup", "0::/pods/pod/engine\n");
  write("sys/fs/cgroup/pods/pod/engine/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(limit(), std::nullopt);
  write("sys/fs/cgroup/pods/pod/cpu.max", "800000 100000\n");
  EXPECT_EQ(limit(), 8);
  write("sys/fs/cgroup/pods/cpu.max", "125000 50000\n");
  EXPECT_EQ(limit(), 3);
  write("sys/fs/cgroup/pods/pod/engine/cpu.max", "1000 100000\n");
  EXPECT_EQ(limit(), 1);
}

TEST_F(CpuLimit, IsAtTheTopInACgroupNamespace) {
  write("proc/self/mountinfo", kVersion2);
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "200000 100000\n");
  EXPECT_EQ(limit(), 2);
  write("proc/self/cgroup", "0::/../elsewhere\n");
  EXPECT_EQ(limit(), std::nullopt);
}

TEST_F(CpuLimit, IsFoundInVersion1WhereAContainerSeesOnlyItsOwnPart) {
  write("proc/self/mountinfo",
        "31 23 0:27 /docker/a /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 23 0:28 /docker/a /sys/fs/cgroup/c\\040p\\040u ro master:9 - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a/in:ner\n0::/\n");
  for (const char* folder : {"sys/fs/cgroup/c p u/", "sys/fs/cgroup/c p u/in:ner/"}) {
    write(std::string(folder) + "cpu.cfs_quota_us", "-1\n");
    write(std::string(folder) + "cpu.cfs_period_us", "100000\n");
  }
  EXPECT_EQ(limit(), std::nullopt);
  write("sys/fs/cgroup/c p u/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(limit(), 4);
  write("sys/fs/cgroup/c p u/in:ner/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(limit(), 2);
}

TEST_F(CpuLimit, IsAbsentWithoutProc) { EXPECT_EQ(limit(), std::nullopt); }

}  // namespace
}  // namespace ssl2::supervisor
