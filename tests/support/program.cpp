#include "tests/support/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "runtime/files.h"

namespace flowrun::test {

Program::Program(const std::vector<std::string>& command,
                 const std::filesystem::path& working_folder) {
  std::vector<std::string> words = command;
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  const std::string out_file = output_.write("out", "");
  const std::string err_file = output_.write("err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out_file.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err_file.c_str(), O_WRONLY, 0);
  if (!working_folder.empty())
    posix_spawn_file_actions_addchdir_np(&actions, working_folder.c_str());
  const int error = posix_spawnp(&id_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
}

Program::~Program() {
  signal(SIGKILL);
  wait();
}

void Program::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

bool Program::reap(int options) {
  int raw = 0;
  if (!status_ && ::waitpid(id_, &raw, options) == id_) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : -WTERMSIG(raw);
  }
  return status_.has_value();
}

int Program::wait() {
  reap(0);
  return status_.value_or(-1);
}

bool Program::wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(3);
  while (!condition()) {
    if (reap(WNOHANG) || std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(300));
  }
  return true;
}

std::string Program::out() const { return read_file(output_ / "out"); }

std::string Program::err() const { return read_file(output_ / "err"); }

std::vector<std::string> flowrun_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), FLOWRUN_BIN_DIR "/flowrun");
  return arguments;
}

}  // namespace flowrun::test
