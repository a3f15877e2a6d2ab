#include "runtime/ranks/launcher.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <map>
#include <thread>

#include "runtime/host/child.h"
#include "runtime/host/cores.h"
#include "runtime/host/profile.h"
#include "runtime/host/signals.h"
#include "runtime/ranks/rendezvous.h"

namespace flowrun {
namespace {

[[noreturn]] void fail_to_launch() {
  throw std::system_error(errno, std::generic_category(), "cannot start the ranks");
}

/// Takes any free port, and sets the job's.
int listen_on_loopback(Job& job) {
  const int listener = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (listener < 0 || ::bind(listener, general, size) != 0 || ::listen(listener, SOMAXCONN) != 0 ||
      ::getsockname(listener, general, &size) != 0)
    fail_to_launch();
  job.host = "127.0.0.1";
  job.port = ntohs(address.sin_port);
  return listener;
}

/// The variables that torchrun would set.
std::map<std::string, std::string> rank_environment(const Job& job, int rank) {
  const int size = job.place.size;
  const int cores_each = std::max(1, usable_cores() / size);
  std::map<std::string, std::string> variables{{launched_variable, "1"},
                                               {"RANK", std::to_string(rank)},
                                               {"LOCAL_RANK", std::to_string(rank)},
                                               {"WORLD_SIZE", std::to_string(size)},
                                               {"LOCAL_WORLD_SIZE", std::to_string(size)},
                                               {"MASTER_ADDR", job.host},
                                               {"MASTER_PORT", std::to_string(job.port)},
                                               {"TORCHELASTIC_USE_AGENT_STORE", "True"}};
  if (!environment_variable("OMP_NUM_THREADS"))
    variables["OMP_NUM_THREADS"] = std::to_string(cores_each);
  return variables;
}

class Supervisor {
 public:
  Supervisor(const Rendezvous& rendezvous, std::map<int, pid_t> ranks)
      : rendezvous_(&rendezvous), running_(std::move(ranks)) {}

  int wait_for_all() {
    for (bool passed_on = false; !running_.empty();
         std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (stop_signal() != 0 && !std::exchange(passed_on, true)) {
        for (const auto& [rank, process] : running_) pass_on_stop_signal(process);
      }
      std::erase_if(running_, [this](const auto& rank) { return reap(rank.first, rank.second); });
      if (verdict_) kill_stragglers();
    }
    return verdict_ ? verdict_->status : status_;
  }

 private:
  bool reap(int rank, pid_t process) {
    int raw = 0;
    if (::waitpid(process, &raw, WNOHANG) != process) return false;
    const bool killed = WIFSIGNALED(raw);
    if (!killed && (WEXITSTATUS(raw) == 0 || WEXITSTATUS(raw) > 128)) {
      status_ = std::max(status_, WEXITSTATUS(raw));
    } else if (!verdict_) {
      announce(rank, how_it_ended(raw));
    }
    last_exit_ = now();
    return true;
  }

  void announce(int rank, const std::string& what) {
    const bool came = rendezvous_->has_come(rank);
    Verdict verdict =
        verdict_on(rank, came ? rendezvous_->heartbeats({rank})[0] : Heartbeat(), what);
    verdict.speaker = Verdict::nobody;
    if (rendezvous_->propose(verdict)) std::cerr << "error: " + verdict.message + '\n';
    verdict_ = rendezvous_->verdict();
  }

  /// Rank 0 may be finishing a checkpoint.
  void kill_stragglers() const {
    const bool may_write = running_.contains(0) && verdict_->culprit != 0;
    if (seconds_between(last_exit_, now()) < (may_write ? 30 : 2)) return;
    for (const auto& [rank, process] : running_) ::kill(process, SIGKILL);
  }

  const Rendezvous* rendezvous_;
  std::map<int, pid_t> running_;
  std::optional<Verdict> verdict_;
  Instant last_exit_;
  int status_ = 0;
};

}  // namespace

int launch_ranks(int count, const std::vector<std::string>& arguments) {
  constexpr double store_timeout = 60;
  Job job{.place = {.size = count}};
  const int listener = listen_on_loopback(job);
  const Rendezvous rendezvous(job, Rendezvous::Role::host, store_timeout, listener);
  std::map<int, pid_t> ranks;
  for (int rank = 0; rank < count; ++rank)
    ranks[rank] = start_child(arguments, rank_environment(job, rank));
  return Supervisor(rendezvous, std::move(ranks)).wait_for_all();
}

}  // namespace flowrun
