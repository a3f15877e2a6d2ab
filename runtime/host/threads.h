#pragma once

#include <functional>
#include <memory>

#include "runtime/host/readers.h"
#include "runtime/threading.h"

namespace flowrun {

/// The threads of a run: the step's compute threads, and the workers of the other lanes.
class Threads {
 public:
  /// 0 takes the default for that many `cores`. Call it on the thread that will run the step.
  Threads(int compute, int data, int cores);
  ~Threads();

  [[nodiscard]] int compute() const { return compute_; }
  [[nodiscard]] int data() const { return data_; }
  /// A flow graph that `build` creates runs on the data workers.
  void in_data_arena(const std::function<void()>& build);
  [[nodiscard]] Readers& readers() { return readers_; }

 private:
  struct Workers;

  int compute_;
  int data_;
  std::unique_ptr<Workers> workers_;
  Readers readers_{data_};
};

}  // namespace flowrun
