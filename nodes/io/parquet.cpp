#include "nodes/io/parquet.h"

#include <fmt/format.h>

#include <deque>
#include <mutex>

#include "core/subprocess.h"
#include "core/text.h"
#include "nodes/io/helper_python.h"
#include "nodes/io/names.h"
#include "nodes/io/scratch_file.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::shared_ptr<const InputFile> convert_parquet(const InputFile& table) {
  constexpr int status_of_bad_table = 2;
  const std::vector<std::string> command = python_command("parquet_to_tar.py");
  const std::string& python = command.front();
  auto tar = make_scratch_file();
  try {
    const ProgramResult result = run_filter(command, table.descriptor(), tar->descriptor());
    const std::string cause = result.errors.substr(0, result.errors.find_last_not_of('\n') + 1);
    if (result.exit_status == status_of_bad_table) throw BadItem(cause);
    if (!result.succeeded) throw IoError(fmt::format("{} cannot convert it: {}", python, cause));
  } catch (const CannotStart&) {
    throw IoError(
        fmt::format("there is no Python at '{}'; set FLOWRUN_PYTHON to one that has pyarrow",
                    printable(python)));
  }
  return tar;
}

}  // namespace

bool is_parquet_name(std::string_view name) { return has_extension(name, {"parquet"}); }

std::shared_ptr<const InputFile> parquet_as_tar(const std::shared_ptr<const InputFile>& table) {
  constexpr std::size_t kept = 3;
  static std::mutex mutex;
  static std::deque<std::pair<InputFile::Identity, std::shared_ptr<const InputFile>>> recent;
  const std::scoped_lock lock(mutex);
  for (const auto& [identity, tar] : recent) {
    if (identity == table->identity()) return tar;
  }
  if (recent.size() == kept) recent.pop_front();
  return recent.emplace_back(table->identity(), convert_parquet(*table)).second;
}

}  // namespace flowrun
