#include "runtime/host/plugin.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <fstream>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/registry.h"

namespace flowrun {

/// "<flowrun-build>...</flowrun-build>", from the source file that tools/cmake/stamp.cmake writes.
/// That file is compiled into the engine and into every plugin, each of which keeps its own copy.
const char* build_stamp();

namespace {

/// The text between the stamp's tags in a file; empty if it has none.
std::string stamp_in(std::istream& file) {
  // Taken from our own stamp, so that the engine holds no second, empty pair of tags.
  const std::string_view ours = build_stamp();
  const std::string_view opening = ours.substr(1, ours.find('>'));
  constexpr std::size_t longest = 200;
  std::string text(longest, '\0');
  while (file.ignore(std::numeric_limits<std::streamsize>::max(), '<').good()) {
    std::size_t matched = 0;
    while (matched < opening.size() && file.peek() == opening[matched]) {
      file.ignore();
      ++matched;
    }
    if (matched < opening.size()) continue;
    file.get(text.data(), std::ssize(text), '<');
    return text.substr(0, text.find('\0'));
  }
  return {};
}

std::map<std::string, std::filesystem::path>& plugins_by_type() {
  static std::map<std::string, std::filesystem::path> files;
  return files;
}

void check_stamp(const std::filesystem::path& file, const std::string& name) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream || is_directory(file)) {
    throw InputError(fmt::format(
        "cannot read the plugin {}; name its .so file, starting from the graph's folder", name));
  }
  const std::string stamp = stamp_in(stream);
  if (stamp.empty()) {
    throw InputError(fmt::format(
        "{} is no flowrun plugin; build one with find_package(flowrun), linked to flowrun::flowrun",
        name));
  }
  if (stamp != engine_stamp()) {
    throw InputError(
        fmt::format("the plugin {} is from another build ({}), and this is {}; rebuild the plugin "
                    "against this flowrun",
                    name, printable(stamp), engine_stamp()));
  }
}

}  // namespace

void load_plugin(const std::filesystem::path& file) {
  static std::set<void*> loaded;
  const std::string name = "'" + printable(file.string()) + "'";
  check_stamp(file, name);
  std::vector<std::string> types;
  Registry::instance().plugin_types = &types;
  void* library = ::dlopen(absolute(file).c_str(), RTLD_NOW | RTLD_NODELETE);
  Registry::instance().plugin_types = nullptr;
  if (library == nullptr) {
    throw InputError(fmt::format("cannot load the plugin {}: {}", name, printable(::dlerror())));
  }
  if (types.empty() && !loaded.contains(library)) {
    throw InputError(fmt::format(
        "the plugin {} adds no type; write 'const flowrun::Register<MyNode> my_node;' in it",
        name));
  }
  loaded.insert(library);
  for (const std::string& type : types) plugins_by_type()[type] = absolute(file);
}

std::filesystem::path plugin_with(const std::string& type) {
  const auto found = plugins_by_type().find(type);
  return found == plugins_by_type().end() ? std::filesystem::path() : found->second;
}

std::string engine_stamp() {
  const std::string_view stamp = build_stamp();
  const std::size_t start = stamp.find('>') + 1;
  return std::string(stamp.substr(start, stamp.rfind('<') - start));
}

}  // namespace flowrun
