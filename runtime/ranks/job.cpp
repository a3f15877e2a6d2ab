#include "runtime/ranks/job.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "core/diagnostic.h"
#include "core/subprocess.h"
#include "core/text.h"

namespace flowrun {
namespace {

constexpr int most_ranks = 1 << 16;
constexpr int highest_port = 65535;

class JobVariables {
 public:
  explicit JobVariables(const Environment& environment) : environment_(&environment) {}

  [[nodiscard]] bool has(const char* name) const { return (*environment_)(name).has_value(); }
  [[nodiscard]] std::string text(const char* name) const {
    return (*environment_)(name).value_or("");
  }

  [[nodiscard]] std::string required(const char* name) const {
    if (has(name)) return text(name);
    throw InputError(fmt::format(
        "the environment tells of several ranks, but lacks {}; set it, or start the ranks with "
        "--ranks, torchrun or srun",
        name));
  }

  [[nodiscard]] int number(const char* name, int least, int most) const {
    const std::string written = required(name);
    int value = 0;
    const char* end = written.data() + written.size();
    const auto [stop, error] = std::from_chars(written.data(), end, value);
    if (error == std::errc() && stop == end && value >= least && value <= most) return value;
    throw InputError(fmt::format("{}={} is no whole number from {} to {}", name, printable(written),
                                 least, most));
  }

  [[nodiscard]] Ranks::Place place(const char* size, const char* rank, const char* local) const {
    Ranks::Place place{.size = number(size, 1, most_ranks)};
    place.rank = number(rank, 0, place.size - 1);
    place.local_rank = has(local) ? number(local, 0, place.size - 1) : place.rank;
    return place;
  }

 private:
  const Environment* environment_;
};

/// "gpu03" for "gpu[03-05,9],big1".
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      host += list.substr(1, list.find_first_of("-,]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list.front();
    }
    list.remove_prefix(1);
  }
  return host;
}

/// A node's name in Slurm need not be that of a host.
std::string address_of_node(const std::string& node) {
  constexpr std::string_view key = "NodeAddr=";
  try {
    std::istringstream words(
        run_program({"scontrol", "show", "node", node}, "", std::chrono::seconds(20)).output);
    for (std::string word; words >> word;) {
      if (word.starts_with(key)) return word.substr(key.size());
    }
    return node;
  } catch (const std::runtime_error&) {
    return node;  // Containers seldom have Slurm's programs.
  }
}

std::optional<Job> torchrun_job(const JobVariables& variables) {
  Job job{.launched_by_flowrun = variables.has(launched_variable)};
  if (variables.number("WORLD_SIZE", 1, most_ranks) == 1 && !job.launched_by_flowrun) return {};
  job.place = variables.place("WORLD_SIZE", "RANK", "LOCAL_RANK");
  job.host = variables.required("MASTER_ADDR");
  job.port = variables.number("MASTER_PORT", 1, highest_port);
  job.lead_hosts_store = variables.text("TORCHELASTIC_USE_AGENT_STORE") != "True";
  job.one_machine = variables.text("LOCAL_WORLD_SIZE") == variables.text("WORLD_SIZE");
  return job;
}

std::optional<Job> slurm_job(const JobVariables& variables) {
  // Under `srun --pty bash` only the first task has a shell, and so only it starts flowrun.
  if (variables.has("SLURM_PTY_PORT")) return {};
  // The batch script itself has SLURM_NTASKS too, but runs once.
  const bool in_step = variables.has("SLURM_STEP_NUM_TASKS");
  if (!in_step && !(variables.has("SLURM_NTASKS") && variables.has("MASTER_ADDR"))) return {};
  const char* size = in_step ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  if (variables.number(size, 1, most_ranks) == 1) return {};

  Job job{.place = variables.place(size, "SLURM_PROCID", "SLURM_LOCALID")};
  job.place.gpu_is_bound = true;
  job.one_machine = variables.text("SLURM_STEP_NUM_NODES") == "1";
  if (variables.has("MASTER_ADDR")) {
    job.host = variables.text("MASTER_ADDR");
  } else {
    job.host = job.one_machine
                   ? "127.0.0.1"
                   : address_of_node(first_host(variables.required("SLURM_STEP_NODELIST")));
  }
  if (variables.has("MASTER_PORT")) {
    job.port = variables.number("MASTER_PORT", 1, highest_port);
  } else {
    // Below the ports that Linux hands out, and apart for jobs and steps that share a machine.
    const auto id = [&](const char* name) {
      return std::strtoull(variables.text(name).c_str(), nullptr, 10);
    };
    job.port = 20'000 + ((id("SLURM_JOB_ID") * 17 + id("SLURM_STEP_ID")) % 10'000);
  }
  return job;
}

}  // namespace

std::optional<Job> job_from(const Environment& environment) {
  const JobVariables variables(environment);
  // torchrun may itself run under srun, whose scripts often export WORLD_SIZE alone.
  const bool by_slurm = variables.has("SLURM_PROCID") && !variables.has("RANK");
  if (by_slurm) return slurm_job(variables);
  return variables.has("WORLD_SIZE") ? torchrun_job(variables) : std::nullopt;
}

}  // namespace flowrun
