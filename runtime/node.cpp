#include "runtime/node.h"

#include "core/text.h"
#include "runtime/frame.h"
#include "runtime/session.h"

namespace flowrun {

std::int64_t Call::step() const { return frame_->step(); }

bool Call::training() const { return frame_->pass().training; }

Item& Call::item() const {
  if (!frame_->item) throw std::logic_error("it asked for an item outside the data lane");
  return *frame_->item;
}

void Call::warn(const std::string& message) const {
  if (frame_->item) {
    frame_->warnings.push_back(printable(frame_->item->source) + ": " + message);
  } else {
    frame_->session().warn(message);
  }
}

void Call::write(std::function<void()> write) const {
  if (frame_->session().rehearsing()) return;
  if (frame_->item) {
    write();
  } else {
    frame_->session().background().post(std::move(write));
  }
}

void Call::will_change(const Tensor& tensor) const {
  if (training()) frame_->session().undo().remember(tensor, frame_->node, /*lasting=*/false);
}

}  // namespace flowrun
