#pragma once

#include <string>

namespace flowrun {

/// Whether one file is a conversion of the other, to any format or rate: they are equally long, and
/// the same waveform lies in their middles. False if either is a bad file.
bool sound_the_same(const std::string& one, const std::string& other);

}  // namespace flowrun
