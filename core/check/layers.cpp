#include "core/check/layers.h"

#include <fmt/format.h>

#include <optional>

#include "core/check/options.h"
#include "core/check/values.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Reads layers in order, and follows the width that each hands to the next.
class LayerReader {
 public:
  LayerReader(const Catalog& catalog, const ReportError& report_error)
      : catalog_(&catalog), report_error_(&report_error) {}

  std::vector<DeclaredLayer> read_all(const Literal& list) {
    if (!list.is<Literal::List>() || list.as<Literal::List>().empty()) {
      (*report_error_)("", "layers must be a list of tables, not " + list.brief(),
                       R"(write, for example, layers = [{ type = "linear", in = 8, out = 2 }])");
      return {};
    }
    std::vector<DeclaredLayer> layers;
    std::size_t index = 0;
    for (const Literal& table : list.as<Literal::List>()) {
      if (auto layer = read(table, index++)) layers.push_back(std::move(*layer));
    }
    return layers;
  }

 private:
  /// `in_doubt` follows a mistake, and spares the layers below a message of their own.
  enum class Width { unknown, in_doubt, known };

  std::optional<DeclaredLayer> read(const Literal& table, std::size_t index) {
    index_ = index;
    sound_ = true;
    type_ = nullptr;
    type_ = read_type(table);
    if (type_ == nullptr) {
      width_ = Width::in_doubt;
      return std::nullopt;
    }
    const std::vector<std::string> misspelt = check_layer_keys(table);
    Options options;
    for (const OptionSpec& spec : type_->options) {
      const Literal value = holds(misspelt, spec.name) ? Literal() : read_value(table, spec);
      if (value.is<Literal::None>()) continue;
      Literal complete =
          spec.kind == OptionKind::layers ? read_nested(value, spec.name, options) : value;
      slot(options.values, spec.name) = std::move(complete);
    }
    pass_on_width(options);
    if (sound_ && type_->check)
      type_->check(options, {}, std::bind_front(&LayerReader::refuse, this));
    if (!sound_) return std::nullopt;
    return DeclaredLayer{type_, std::move(options)};
  }

  /// The same list with all that its layers leave out.
  Literal read_nested(const Literal& list, const std::string& key, const Options& options) {
    const ReportError report_inside = [&](const std::string& path, const std::string& message,
                                          const std::string& fix) {
      sound_ = false;
      (*report_error_)(fmt::format("{}.{}{}", index_, key, path.empty() ? "" : "." + path), message,
                       fix);
    };
    LayerReader inner(*catalog_, report_inside);
    inner.prefix_ = fmt::format("{}{}.", prefix_, index_);
    inner.width_ = width_;
    inner.known_width_ = known_width_;
    if (type_->inner_width) {
      inner.width_ = sound_ ? Width::known : Width::in_doubt;
      if (sound_) inner.known_width_ = type_->inner_width(options);
    }
    Literal::List tables;
    for (DeclaredLayer& layer : inner.read_all(list)) {
      slot(layer.options.values, "type") = layer.spec->type;
      tables.push_back(std::move(layer.options.values));
    }
    sound_ = sound_ && tables.size() == one_or_many(list).size();
    width_ = inner.width_;
    known_width_ = inner.known_width_;
    return tables;
  }

  void refuse(const std::string& key, const std::string& message, const std::string& fix) {
    sound_ = false;
    (*report_error_)(fmt::format("{}{}", index_, key.empty() ? "" : "." + key),
                     fmt::format("layer {}{}{}: {}", prefix_, index_,
                                 type_ ? " (" + type_->type + ")" : "", message),
                     fix);
  }

  const LayerSpec* read_type(const Literal& table) {
    const std::vector<std::string> names = types_in(catalog_->layers);
    const Literal* name = table.find("type");
    if (name == nullptr || !name->is<std::string>()) {
      refuse("", table.brief() + " is no table with a type",
             R"(write { type = "..." } with one of: )" + listed(names));
      return nullptr;
    }
    const auto found = catalog_->layers.find(name->as<std::string>());
    if (found != catalog_->layers.end()) return &found->second;
    refuse("type", "there is no layer type " + in_quotes(name->as<std::string>()),
           type_suggestion(name->as<std::string>(), names));
    return nullptr;
  }

  /// Returns the options that unknown keys were probably meant to be.
  std::vector<std::string> check_layer_keys(const Literal& table) {
    const std::vector<std::string> names = names_of(type_->options);
    std::vector<std::string> meant;
    for (const std::string& key : keys_of(&table)) {
      if (key == "type" || holds(names, key)) continue;
      // PyTorch's longer names, such as kernel_size and in_channels, start with ours.
      const std::string start = key.substr(0, key.find('_'));
      meant.push_back(holds(names, start) ? start : closest(key, names));
      refuse(key, "there is no option " + in_quotes(key),
             names.empty() ? "remove it"
                           : suggestion(meant.back().empty() ? key : meant.back(), names));
    }
    return meant;
  }

  /// None if the option has no sound value.
  Literal read_value(const Literal& table, const OptionSpec& spec) {
    const Literal* written = table.find(spec.name);
    if (written == nullptr && spec.name == "in") return inherited_width();
    Literal value = written != nullptr ? *written : spec.default_value;
    if (value.is<Literal::None>()) {
      if (!spec.optional) {
        refuse("", fmt::format("it needs the option '{}'", spec.name),
               fmt::format("add {} = ... ({})", spec.name, spec.help));
      }
      return {};
    }
    const bool is_pair = spec.kind == OptionKind::integers;
    if (is_pair && value.is_number()) value = Literal::List{value, value};
    if (is_pair && !(value.is<Literal::List>() && value.as<Literal::List>().size() == 2)) {
      refuse(spec.name, fmt::format("{} must be two integers, not {}", spec.name, value.brief()),
             "write them as in [1, 2]");
      return {};
    }
    Report report;
    const std::optional<Literal> checked = checked_value(value, spec, report);
    for (const Diagnostic& mistake : report.sorted())
      refuse(spec.name, mistake.message, mistake.fix);
    return checked.value_or(Literal());
  }

  Literal inherited_width() {
    if (width_ == Width::known) return known_width_;
    sound_ = false;
    if (width_ == Width::unknown) {
      refuse("", "it needs the option 'in', which the layers above do not settle",
             "add in = ...; if that is wrong, the first step tells the right size");
    }
    return {};
  }

  void pass_on_width(const Options& options) {
    if (type_->hides_width) width_ = Width::unknown;
    const char* const name = index_of(type_->options, "out") >= 0 ? "out" : "in";
    if (index_of(type_->options, name) < 0) return;
    width_ = options.has(name) ? Width::known : Width::in_doubt;
    if (options.has(name)) known_width_ = options.integer(name);
  }

  const Catalog* catalog_;
  const ReportError* report_error_;
  std::string prefix_;  ///< "3." within layer 3.
  Width width_ = Width::unknown;
  std::int64_t known_width_ = 0;
  // Of the layer that is being read.
  std::size_t index_ = 0;
  const LayerSpec* type_ = nullptr;
  bool sound_ = true;
};

}  // namespace

std::vector<DeclaredLayer> read_layers(const Literal& list, const Catalog& catalog,
                                       const ReportError& report_error) {
  return LayerReader(catalog, report_error).read_all(list);
}

}  // namespace flowrun
