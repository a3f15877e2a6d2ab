#include "tests/standin/streams.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <utility>

#include "tests/standin/counters.h"
#include "tests/standin/memory.h"

namespace flowrun::standin {
namespace {

std::atomic<c10::DeviceIndex> device_in_use = 0;
thread_local c10::StreamId stream_in_use = 0;
thread_local std::int64_t bytes_beside_the_step = 0;

c10::Stream stream_of(c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, current_device(), id);
}

/// All work is done when its call returns, so streams and events order nothing. An event holds the
/// bytes that were uploaded before it.
struct Streams final : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return device_type; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return device_count; }
  [[nodiscard]] c10::Device getDevice() const override { return current_device(); }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device /*device*/) const override {
    return current_device();
  }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}

  [[nodiscard]] c10::Stream getStream(c10::Device /*device*/) const override {
    return stream_of(stream_in_use);
  }
  [[nodiscard]] c10::Stream getDefaultStream(c10::Device /*device*/) const override {
    return stream_of(0);
  }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device /*device*/,
                                                    bool /*urgent*/) const override {
    return stream_of(1);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_of(std::exchange(stream_in_use, stream.id()));
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { count_wait("stream"); }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new std::int64_t;
    *static_cast<std::int64_t*>(*event) = std::exchange(bytes_beside_the_step, 0);
  }
  void block(void* event, const c10::Stream& /*stream*/) const override {
    if (event != nullptr)
      counters().upload_bytes += std::exchange(*static_cast<std::int64_t*>(event), 0);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<std::int64_t*>(event);
  }
};

}  // namespace

C10_REGISTER_GUARD_IMPL(PrivateUse1, Streams);

c10::Device current_device() { return {device_type, device_in_use}; }

void use_device(c10::DeviceIndex index) { device_in_use = index; }

void count_upload(std::int64_t bytes) {
  if (stream_in_use == 0) {
    counters().upload_bytes += bytes;
  } else {
    bytes_beside_the_step += bytes;
  }
}

}  // namespace flowrun::standin
