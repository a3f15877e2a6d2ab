#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/spec.h"

// Options that are a lowest and a highest number.
namespace flowrun {

using Span = std::array<double, 2>;

enum class SpanEnds { may_be_equal, differ };

OptionSpec span_option(std::string name, std::string help, const Span& default_value,
                       const Range& range);

/// Complains if the option is set, and is no such pair.
void check_span(const Options& options, const std::string& name, SpanEnds ends,
                const ReportError& report_error);

Span span_from(const Options& options, std::string_view name);

}  // namespace flowrun
