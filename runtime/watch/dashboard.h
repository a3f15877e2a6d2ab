#pragma once

namespace flowrun {

/// What a run shows of itself while it goes on.
class Dashboard {};

}  // namespace flowrun
