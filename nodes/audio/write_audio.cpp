#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/text.h"
#include "nodes/audio/formats/encode.h"
#include "nodes/audio/show_audio.h"
#include "nodes/audio/signal/items.h"
#include "nodes/output/output_folder.h"
#include "runtime/files.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// One wire's items, without their padding.
struct AudioToWrite {
  std::string wire;
  std::int64_t rate;
  std::vector<Tensor> items;
  std::uint32_t speakers;
};

std::vector<AudioToWrite> gather_audio(const Call& call) {
  std::vector<AudioToWrite> wires;
  for (const auto& [wire, value] : call.inputs()) {
    if (wire == "name" || wire == "depth" || value.absent()) continue;
    const Value detached = value.with(value.tensor().detach());
    wires.push_back({wire, value.audio().rate, valid_items(detached), value.audio().speakers});
  }
  return wires;
}

/// Turns down each item that whole numbers would clip, alike on all wires.
void lower_to_full_scale(const Call& call, const std::vector<std::string>& names,
                         std::vector<AudioToWrite>& wires) {
  constexpr double lowered_peak = 0.99;
  for (std::size_t i = 0; i < names.size(); ++i) {
    double peak = 0;
    for (const AudioToWrite& audio : wires) {
      if (audio.items[i].numel() > 0)
        peak = std::max(peak, at::nan_to_num(audio.items[i], 0, 0, 0).abs_().max().item<double>());
    }
    if (peak <= 1) continue;
    for (AudioToWrite& audio : wires) audio.items[i] = audio.items[i] * (lowered_peak / peak);
    call.warn(
        fmt::format("{} is written {:.1f} dB lower so as not to clip; bits=32 keeps its level",
                    in_quotes(names[i]), 20 * std::log10(peak / lowered_peak)));
  }
}

/// Keeps the first step folder, which shows where training began, and the newest ones.
void prune_step_folders(const std::filesystem::path& newest, std::int64_t keep) {
  std::vector<std::filesystem::path> folders;
  for (const auto& entry : std::filesystem::directory_iterator(newest.parent_path())) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-") && name.size() == newest.filename().string().size() &&
        entry.path() <= newest) {
      folders.push_back(entry.path());
    }
  }
  std::ranges::sort(folders);
  for (std::int64_t i = 1; i < std::ssize(folders) - keep; ++i) remove_all(folders[i]);
}

/// Writes the first few items of each step of the run into the run folder, and shows them.
class SampleWriter {
 public:
  SampleWriter(const NodeSetup& setup, AudioEncoding encoding)
      : encoding_(std::move(encoding)),
        items_(setup.options.integer("items")),
        keep_(setup.options.integer("keep")),
        shows_names_(setup.options.flag("show_names")),
        dashboard_(setup.options.flag("show") ? &setup.reporter : nullptr),
        tag_(setup.flow.name + "/" + setup.node.name) {}

  /// `sources` are the names of the batch's items.
  void write(std::int64_t step, const std::filesystem::path& folder,
             const std::vector<AudioToWrite>& wires, const std::vector<std::string>& sources) {
    // An evaluation sends several batches to one folder.
    if (folder != folder_) written_ = 0;
    folder_ = folder;
    const std::int64_t first = written_;
    if (first >= items_) return;
    create_directories(folder);
    for (const auto& [wire, rate, items, speakers] : wires) {
      encoding_.speakers = speakers;
      const std::int64_t count = std::min(std::ssize(items), items_ - first);
      for (std::int64_t i = 0; i < count; ++i) {
        replace_file(folder / fmt::format("{}-{}.{}", first + i, wire, encoding_.format),
                     encode_audio(items[i], rate, encoding_));
        if (dashboard_ == nullptr) continue;
        show_audio(*dashboard_, step, fmt::format("{}/{}/{}", tag_, first + i, wire), items[i],
                   rate, shows_names_ && sources.size() == items.size() ? sources[i] : "");
      }
      written_ = std::max(written_, first + count);
    }
    prune_step_folders(folder, keep_);
  }

 private:
  AudioEncoding encoding_;
  std::int64_t items_;
  std::int64_t keep_;
  bool shows_names_;
  Reporter* dashboard_;
  std::string tag_;
  std::filesystem::path folder_;
  std::int64_t written_ = 0;
};

class WriteAudioNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "write_audio",
        .help = "Writes a few items into the run folder, or every item into a folder of your own.",
        .inputs = {{.name = "name",
                    .help = "With `folder`: each item's relative file name; the extension is "
                            "replaced",
                    .optional = true},
                   {.name = "depth",
                    .help = "With `folder`: bits to keep, as `load_audio` tells them, in place of "
                            "`bits`; FLAC holds 24 at most",
                    .optional = true,
                    .gradient = Gradient::stops}},
        .any_inputs =
            PortSpec{.name = "audio", .help = "One item or a batch", .gradient = Gradient::stops},
        .options = {{.name = "folder",
                     .kind = OptionKind::path,
                     .help = "Writes every item here, instead of a few into audio/step-<step>/",
                     .optional = true},
                    {.name = "items",
                     .kind = OptionKind::integer,
                     .help = "Without `folder`: how many items to write for each step of the run",
                     .default_value = 4,
                     .range = at_least(1)},
                    {.name = "keep",
                     .kind = OptionKind::integer,
                     .help = "Without `folder`: how many step folders to keep besides the first",
                     .default_value = 10,
                     .range = at_least(1)},
                    {.name = "show",
                     .kind = OptionKind::flag,
                     .help = "Without `folder`: also shows the items in TensorBoard and the report",
                     .default_value = true},
                    {.name = "show_names",
                     .kind = OptionKind::flag,
                     .help =
                         "Labels each shown clip with the name of the batch's item at its place",
                     .default_value = true},
                    {.name = "format",
                     .kind = OptionKind::text,
                     .help = "The file format",
                     .default_value = "wav",
                     .choices = {"wav", "flac"}},
                    {.name = "bits",
                     .kind = OptionKind::integer,
                     .help = "16 or 24, or 32 for floating-point WAV. With `folder`, an item that "
                             "would clip is turned down",
                     .default_value = 16,
                     .range = between(16, 32)}},
        .effects = {Effect::writes, Effect::observes},
        .check = check};
  }

  explicit WriteAudioNode(const NodeSetup& setup)
      : files_(&setup.files),
        reporter_(&setup.reporter),
        encoding_{setup.options.text("format"), setup.options.integer("bits")},
        samples_(std::make_shared<SampleWriter>(setup, encoding_)) {
    if (setup.options.has("folder")) {
      output_ =
          std::make_shared<OutputFolder>(setup.options.text("folder"), encoding_.format, setup);
      files_->add_output_folder(output_->path());
    } else if (setup.node.lane == Lane::data) {
      throw InputError("above the batch it needs a `folder`; set one, or move it below the batch");
    }
  }

  void start(Call& /*call*/) override { next_number_ = 0; }

  void run(Call& call) override {
    std::vector<AudioToWrite> wires = gather_audio(call);
    if (wires.empty()) return;
    if (output_) {
      write_all(call, std::move(wires));
      return;
    }
    const auto folder =
        files_->folder() / "audio" / fmt::format("step-{:08}", reporter_->run_step());
    files_->note_output(folder);
    call.write([samples = samples_, step = reporter_->run_step(), folder, wires,
                sources = call.source_names()] { samples->write(step, folder, wires, sources); });
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    const auto names = std::ranges::count(wires, "name") + std::ranges::count(wires, "depth");
    if (names == std::ssize(wires))
      report_error("", "it has no audio", R"(add in.audio = "<node>")");
    if (names > 0 && !options.has("folder")) {
      report_error("", "the input `name` or `depth` needs a folder to write into",
                   R"(add folder = "<path>")");
    }
    if (options.has("folder") && options.text("folder").empty()) {
      report_error("folder", "the folder is empty text", "name a folder");
    }
    const std::int64_t bits = options.integer("bits");
    if (bits != 16 && bits != 24 && (bits != 32 || options.text("format") != "wav")) {
      report_error("bits", fmt::format("cannot write {} bits as {}", bits, options.text("format")),
                   "take 16 or 24, or 32 with wav");
    }
  }

  /// The wired names, or else a running number.
  std::vector<std::string> item_names(const Call& call, std::int64_t count) {
    std::vector<std::string> names;
    if (const Value& wired = call.in("name"); !wired.absent()) {
      for (const Value& name : wired.is_list() ? wired.list() : Value::List{wired}) {
        names.push_back(name.text());
      }
      return names;
    }
    std::int64_t first = call.in_data_lane() ? call.item().index : next_number_;
    if (!call.in_data_lane()) {
      // After a resume, the steps before tell where to go on.
      first = std::max(first, call.step() * count);
      if (call.writes()) next_number_ = first + count;
    }
    for (std::int64_t i = 0; i < count; ++i) names.push_back(fmt::format("{:08}", first + i));
    return names;
  }

  void write_all(const Call& call, std::vector<AudioToWrite> wires) {
    const std::vector<std::string> names = item_names(call, std::ssize(wires.front().items));
    for (const AudioToWrite& audio : wires) {
      if (audio.items.size() != names.size()) {
        throw InputError(fmt::format("'{}' has {} items, but there are {} names", audio.wire,
                                     audio.items.size(), names.size()));
      }
    }
    files_->note_output(output_->path());
    const Value& depth = call.in("depth");
    const AudioEncoding encoding =
        depth.absent()
            ? encoding_
            : AudioEncoding::holding(encoding_.format, depth.tensor().max().item<std::int64_t>());
    if (encoding.bits < 32) lower_to_full_scale(call, names, wires);
    call.write([output = output_, encoding, names, wires = std::move(wires)] {
      for (const auto& [wire, rate, items, speakers] : wires) {
        for (std::size_t i = 0; i < names.size(); ++i) {
          output->write(names[i], wires.size() > 1 ? "-" + wire : "",
                        encode_audio(items[i], rate, {encoding.format, encoding.bits, speakers}));
        }
      }
    });
  }

  RunFiles* files_;
  Reporter* reporter_;
  AudioEncoding encoding_;
  std::shared_ptr<SampleWriter> samples_;
  std::shared_ptr<OutputFolder> output_;
  std::int64_t next_number_ = 0;
};

const Register<WriteAudioNode> write_audio_type;

}  // namespace
}  // namespace flowrun
