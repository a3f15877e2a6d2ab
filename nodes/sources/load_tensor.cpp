#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "core/report.h"
#include "core/text.h"
#include "nodes/io/item_file.h"
#include "nodes/io/read_array.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"

namespace flowrun {
namespace {

class LoadTensorNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "load_tensor",
        .help = "Reads a .npy or .safetensors file, such as `write_tensors` makes.",
        .inputs = {ItemFile::input()},
        .outputs = per_item({{"tensor", "float32, or int64 for whole numbers"}}),
        .options =
            {ItemFile::folder_option(),
             ItemFile::suffix_option("keypoints.npy"),
             {.name = "name",
              .kind = OptionKind::text,
              .help = "The tensor to take from a .safetensors file that has several",
              .optional = true},
             {.name = "shape",
              .kind = OptionKind::integers,
              .help = "Any other is a bad file; -1 stands for any size",
              .range = at_least(-1),
              .optional = true},
             {.name = "turn",
              .kind = OptionKind::flag,
              .help =
                  "With a `shape` of two axes: also takes them swapped, or after a third of size 1",
              .default_value = false,
              .harmless = true},
             {.name = "shape_fix",
              .kind = OptionKind::text,
              .help = "The advice that goes with such a file",
              .default_value = "change one of them",
              .harmless = true}},
        .placement = Placement::data,
        .reads_files = true};
  }

  explicit LoadTensorNode(const NodeSetup& setup)
      : provenance_(&setup.models.provenance()),
        options_(&setup.options),
        key_(setup.flow.name + "." + setup.node.name),
        file_of_(setup, {"npy", "safetensors"}) {}

  void run(Call& call) override {
    read_for_item(call, file_of_(call.in("path").text()), [&](const std::string& path) {
      FileCursor file(InputFile::open(path));
      const auto [array, note] = find_array(file);
      provenance_->check_file(note);
      const std::vector<std::int64_t> shape = own_shape(array);
      const bool swapped = is_swapped(shape, path);
      const Tensor tensor = read_stored_array(file, array).reshape(shape);
      if (!all_finite(tensor)) throw BadItem("it holds NaN or infinite numbers");
      call.out("tensor", swapped ? tensor.t().contiguous() : tensor);
    });
  }

 private:
  /// With the file's note of what it was made with.
  [[nodiscard]] std::pair<StoredArray, std::string> find_array(FileCursor& file) const {
    if (file.bytes_at(0, 6) == "\x93NUMPY") {
      const StoredArray array = find_npy_array(file, 0);
      return {array, find_npy_note(file, array.end())};
    }
    if (file.bytes_at(8, 1) != "{") throw BadItem("it is no .npy or .safetensors file");
    auto [arrays, notes] = find_safetensors_arrays(file);
    const int index = options_->has("name") ? index_of(arrays, options_->text("name")) : 0;
    if (index >= 0 && (options_->has("name") || arrays.size() == 1))
      return {arrays[index], notes[safetensors_note_key]};
    throw BadItem(fmt::format("its tensors are [{}]; choose one with {}.name",
                              printable(listed(names_of(arrays))), key_));
  }

  [[nodiscard]] std::vector<std::int64_t> own_shape(const StoredArray& array) const {
    const bool batched = options_->flag("turn") && array.shape.size() == 3 && array.shape[0] == 1;
    return {array.shape.begin() + (batched ? 1 : 0), array.shape.end()};
  }

  /// Whether a shape fits as it is, and whether it does with its axes swapped.
  [[nodiscard]] std::pair<bool, bool> ways_to_fit(const std::vector<std::int64_t>& shape) const {
    if (!options_->has("shape")) return {true, false};
    const std::vector<std::int64_t> wanted = options_->integers("shape");
    const auto fits = [](std::int64_t size, std::int64_t want) { return want < 0 || size == want; };
    return {std::ranges::equal(shape, wanted, fits),
            options_->flag("turn") && shape.size() == 2 &&
                std::ranges::equal(std::vector{shape[1], shape[0]}, wanted, fits)};
  }

  [[nodiscard]] bool is_swapped(const std::vector<std::int64_t>& shape,
                                const std::string& path) const {
    const auto [plain, swapped] = ways_to_fit(shape);
    if (plain != swapped) return swapped;
    if (plain) return neighbours_are_swapped(path);
    throw BadItem(fmt::format("its shape is {}, but {}.shape is {}; {}", shape, key_,
                              options_->integers("shape"), options_->text("shape_fix")));
  }

  /// A square fits both ways, so the files beside it decide.
  [[nodiscard]] bool neighbours_are_swapped(const std::filesystem::path& path) const {
    int to_try = 64;
    std::error_code no_folder;
    for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), no_folder)) {
      if (entry.path().extension() != path.extension()) continue;
      if (to_try-- == 0) break;
      try {
        FileCursor file(InputFile::open(entry.path()));
        const auto [plain, swapped] = ways_to_fit(own_shape(find_array(file).first));
        if (plain != swapped) return swapped;
      } catch (const BadItem&) {
        continue;
      }
    }
    return false;
  }

  Provenance* provenance_;
  const Options* options_;
  std::string key_;
  ItemFile file_of_;
};

const Register<LoadTensorNode> load_tensor_type;

}  // namespace
}  // namespace flowrun
