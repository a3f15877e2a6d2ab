#include "runtime/ranks/rendezvous.h"

#include <c10/util/Logging.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/host/profile.h"
#include "runtime/host/signals.h"

namespace flowrun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Heartbeat, count, moves, calls, waiting, place, machine,
                                   broken_link)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, message, status, culprit, speaker)

namespace {

const std::string verdict_key = "verdict";

std::string heartbeat_key(int rank) { return fmt::format("heartbeat/{}", rank); }

/// c10d warns of each closed socket with a C++ backtrace, which would bury the verdict.
void silence_c10d_warnings() {
  constexpr int errors_only = 2;
  if (!environment_variable("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = errors_only;
}

}  // namespace

Rendezvous::Rendezvous(const Job& job, Role role, double timeout, std::optional<int> socket) {
  silence_c10d_warnings();
  const c10d::TCPStoreOptions options{.port = job.port,
                                      .isServer = role == Role::host,
                                      .waitWorkers = false,
                                      .timeout = as_milliseconds(timeout),
                                      .masterListenFd = socket};
  try {
    store_ = c10::make_intrusive<c10d::PrefixStore>(
        "flowrun/" + job.attempt, c10::make_intrusive<c10d::TCPStore>(job.host, options));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format(
        "rank {} cannot {} {}:{}, where the ranks meet (MASTER_ADDR and MASTER_PORT): {}",
        job.place.rank, role == Role::host ? "listen on" : "reach rank 0 at", printable(job.host),
        job.port, plain_message(error)));
  }
}

c10::intrusive_ptr<c10d::Store> Rendezvous::prefixed_store(const std::string& name) const {
  return c10::make_intrusive<c10d::PrefixStore>(name, store_);
}

std::string Rendezvous::agree_on_attempt(const Ranks::Place& place, double timeout) const {
  const Instant began = now();
  const auto current = [&] { return store_->compareSet("attempt", "", "0"); };
  const auto count = [&](const std::string& key, int more) { return store_->add(key, more); };
  const auto gives_up = [&] {
    return stop_signal() != 0 || seconds_between(began, now()) > timeout;
  };
  const auto wait_for_all = [&](const std::string& attempt, const std::string& stage) {
    for (int own = 1; count(attempt + stage, own) < place.size; own = 0) {
      if (current() != attempt || gives_up()) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return true;
  };
  while (true) {
    std::string attempt = current();
    if (count(fmt::format("{}/seat/{}", attempt, place.rank), 1) > 1) {
      store_->compareSet("attempt", attempt, std::to_string(std::stoll(attempt) + 1));
      continue;
    }
    // An empty seat may be left from an earlier start, whose ranks never reached the second stage.
    if ((wait_for_all(attempt, "/seated") && wait_for_all(attempt, "/ready")) || gives_up())
      return attempt;
  }
}

void Rendezvous::post(int rank, const Heartbeat& beat) const {
  store_->set(heartbeat_key(rank), packed(beat));
}

bool Rendezvous::has_come(int rank) const { return store_->check({heartbeat_key(rank)}); }

std::vector<Heartbeat> Rendezvous::heartbeats(const std::vector<int>& ranks) const {
  std::vector<std::string> keys;
  for (const int rank : ranks) keys.push_back(heartbeat_key(rank));
  std::vector<Heartbeat> beats;
  for (const auto& bytes : store_->multiGet(keys))
    beats.push_back(unpacked({bytes.begin(), bytes.end()}).get<Heartbeat>());
  return beats;
}

bool Rendezvous::propose(const Verdict& verdict) const {
  const std::string bytes = packed(verdict);
  return store_->compareSet(verdict_key, "", bytes) == bytes;
}

std::optional<Verdict> Rendezvous::verdict() const {
  if (!store_->check({verdict_key})) return std::nullopt;
  return unpacked(store_->get_to_str(verdict_key)).get<Verdict>();
}

std::chrono::milliseconds as_milliseconds(double seconds) {
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

}  // namespace flowrun
