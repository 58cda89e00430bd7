#include "server/telemetry/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <fstream>

namespace upsweep::server {
namespace {

const std::time_t kStartTime = std::time(nullptr);

int CountEntries(const char* folder) {
  DIR* listing = opendir(folder);
  if (listing == nullptr) return 0;
  int count = 0;
  while (const dirent* entry = readdir(listing)) count += entry->d_name[0] != '.';
  closedir(listing);
  return count;
}

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void CollectProcess(Exposition& out) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  out.Gauge("process_resident_memory_bytes", "Resident memory.").Add(ResidentBytes());
  out.Gauge("process_open_fds", "Open file descriptors.").Add(CountEntries("/proc/self/fd"));
  out.Gauge("process_max_fds", "The limit on file descriptors.").Add(descriptors.rlim_cur);
  out.Gauge("process_threads", "Threads.").Add(CountEntries("/proc/self/task"));
  out.Counter("process_cpu_seconds_total", "User and system CPU time.").Add(CpuSeconds());
  out.Gauge("process_start_time_seconds", "When the process started.").Add(kStartTime);
}

}  // namespace upsweep::server
