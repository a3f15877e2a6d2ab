#include "runtime/ranks/gloo.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

namespace flowrun {
namespace {

std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

/// This machine's address on the way to a host. Connecting a datagram socket sends nothing.
std::string own_address_towards(const std::string& host, int family) {
  const addrinfo wanted{.ai_family = family, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), "1", &wanted, &found) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  const int probe = ::socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr_storage storage{};
  auto* const own = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  const bool routed = ::connect(probe, found->ai_addr, found->ai_addrlen) == 0 &&
                      ::getsockname(probe, own, &size) == 0;
  ::close(probe);
  return routed ? address_text(own) : "";
}

/// The first IPv4 address that is not loopback; empty if there is none.
std::string outward_address() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
        (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
      return address_text(each->ifa_addr);
  }
  return {};
}

std::string own_address(const Job& job) {
  if (job.one_machine) return "127.0.0.1";
  std::string address = own_address_towards(job.host, AF_INET);
  if (address.empty()) return own_address_towards(job.host, AF_INET6);
  // Debian gives a machine's own name a loopback address, at which no other machine finds it.
  const bool meant_loopback = job.host == "localhost" || job.host.starts_with("127.");
  if (!address.starts_with("127.") || meant_loopback) return address;
  const std::string outward = outward_address();
  return outward.empty() ? address : outward;
}

}  // namespace

c10::intrusive_ptr<c10d::Backend> open_gloo(const c10::intrusive_ptr<c10d::Store>& store,
                                            const Job& job, std::chrono::milliseconds timeout) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(timeout);
  options->threads = 1;
  const std::optional<std::string> interfaces = environment_variable("GLOO_SOCKET_IFNAME");
  options->devices.push_back(
      interfaces ? Gloo::createDeviceForInterface(interfaces->substr(0, interfaces->find(',')))
                 : Gloo::createDeviceForHostname(own_address(job)));
  return c10::make_intrusive<Gloo>(store, job.place.rank, job.place.size, options);
}

}  // namespace flowrun
