#include "nodes/io/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "core/text.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

/// Lower is better: "png", then "image.png" or "audio.wav", then "mask.png".
int rank_of_suffix(const std::string& suffix, const std::vector<std::string>& extensions) {
  if (std::ranges::count(extensions, suffix) > 0) return 0;
  return suffix.starts_with("image.") || suffix.starts_with("audio.") ? 1 : 2;
}

/// Tells the "mask.png" of "7.mask.png", which samples have in common, from the " 1.wav" of
/// "Suite No. 1.wav".
class SampleRoles {
 public:
  SampleRoles(const std::vector<Sample>& samples, const std::vector<std::string>& extensions)
      : extensions_(&extensions) {
    for (const Sample& sample : samples) {
      const std::vector<const TarMember*> members = fitting(sample);
      for (const TarMember* member : members) ++counts_[MemberName(member->name).suffix];
      if (!members.empty()) ++samples_;
    }
  }

  [[nodiscard]] std::vector<const TarMember*> fitting(const Sample& sample) const {
    std::vector<const TarMember*> members;
    for (const TarMember& member : sample) {
      if (has_extension(member.name, *extensions_)) members.push_back(&member);
    }
    return members;
  }

  [[nodiscard]] bool is_role(const std::string& suffix) const {
    if (rank_of_suffix(suffix, *extensions_) < 2 || suffix.starts_with("mask.")) return true;
    if (suffix.find(' ') != std::string::npos) return false;
    if (samples_ == 1) return is_word(suffix);
    return counts_.at(suffix) > 1 && 2 * counts_.at(suffix) >= samples_;
  }

  [[nodiscard]] bool is_certain(const std::string& suffix) const {
    return samples_ > 1 && is_word(suffix);
  }

 private:
  static bool is_word(const std::string& suffix) {
    return std::isalpha(static_cast<unsigned char>(suffix[0])) != 0;
  }

  const std::vector<std::string>* extensions_;
  std::unordered_map<std::string, std::int64_t> counts_;
  std::int64_t samples_ = 0;
};

void visit_all_but_fields(const Sample& sample,
                          const std::function<void(const TarMember&)>& visit) {
  const auto holds_fields = [](const TarMember& member) {
    return has_extension(member.name, {"json", "txt", "cls"});
  };
  const bool has_others = !std::ranges::all_of(sample, holds_fields);
  for (const TarMember& member : sample) {
    if (!has_others || !holds_fields(member)) visit(member);
  }
}

}  // namespace

MemberName::MemberName(std::string_view name) {
  const std::size_t dot = std::min(name.find('.', name.rfind('/') + 1), name.size());
  key = name.substr(0, dot);
  suffix = lower_case(name.substr(std::min(dot + 1, name.size())));
}

std::vector<Sample> group_samples(std::vector<TarMember> members) {
  std::vector<Sample> samples;
  std::string key;
  std::unordered_set<std::string> suffixes;
  for (TarMember& member : members) {
    member.name = std::filesystem::path(member.name).lexically_normal().relative_path();
    if (member.name.starts_with('.') || member.name.find("/.") != std::string::npos) continue;
    const MemberName name(member.name);
    if (samples.empty() || name.key != key || suffixes.contains(name.suffix)) {
      samples.emplace_back();
      key = name.key;
      suffixes = {};
    }
    suffixes.insert(name.suffix);
    samples.back().push_back(std::move(member));
  }

  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, int> repeats;
  for (Sample& sample : samples) {
    const std::string own = MemberName(sample[0].name).key;
    key = own;
    const auto full_name = [&](const TarMember& one) {
      return key + "." + MemberName(one.name).suffix;
    };
    while (std::ranges::any_of(sample,
                               [&](const auto& one) { return taken.contains(full_name(one)); }))
      key = fmt::format("{}_{}", own, ++repeats[own] + 1);
    for (TarMember& member : sample) {
      taken.insert(full_name(member));
      member.name.replace(0, own.size(), key);
    }
  }
  return samples;
}

std::string visit_items(const std::vector<Sample>& samples,
                        const std::vector<std::string>& extensions,
                        const std::function<void(const TarMember&)>& visit) {
  const SampleRoles roles(samples, extensions);
  std::string warning;
  for (const Sample& sample : samples) {
    if (extensions.empty()) visit_all_but_fields(sample, visit);
    const TarMember* best = nullptr;
    int best_rank = 3;
    for (const TarMember* member : roles.fitting(sample)) {
      const std::string suffix = MemberName(member->name).suffix;
      const int rank = rank_of_suffix(suffix, extensions);
      if (!roles.is_role(suffix)) {
        visit(*member);
      } else if (rank < best_rank) {
        best = member;
        best_rank = rank;
      } else if (best_rank == 2 && !roles.is_certain(suffix) && warning.empty()) {
        warning = fmt::format("{} and {} are one sample, so only `suffix` reads the second",
                              in_quotes(best->name), in_quotes(member->name));
      }
    }
    if (best != nullptr) visit(*best);
  }
  return warning;
}

}  // namespace flowrun
