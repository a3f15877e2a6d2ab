#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/report.h"
#include "core/text.h"
#include "nodes/data/item_file.h"
#include "nodes/data/read_array.h"
#include "runtime/frame.h"
#include "runtime/non_finite.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"
#include "runtime/session.h"

namespace flowrun {
namespace {

class LoadTensorNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "load_tensor",
            .help = "Reads a .npy or .safetensors file, such as `write_tensors` makes.",
            .inputs = {ItemFile::input()},
            .outputs = {{"tensor", "float32, or int64 for whole numbers"}},
            .options = {ItemFile::folder_option(),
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
                        {.name = "shape_fix",
                         .kind = OptionKind::text,
                         .help = "The advice that goes with such a file",
                         .fallback = "change one of them",
                         .harmless = true}},
            .placement = Placement::data};
  }

  explicit LoadTensorNode(const NodeSetup& setup)
      : options_(&setup.options),
        key_(setup.flow.name + "." + setup.node.name),
        file_of_(setup, {"npy", "safetensors"}) {}

  void run(Call& call) override {
    FileCursor file(InputFile::open(file_of_(call.in("path").text())));
    const auto [array, note] = find_array(file);
    call.frame().session().provenance().check_file(note);
    check_shape(array.shape);
    const Tensor tensor = read_stored_array(file, array);
    if (!all_finite(tensor)) throw BadItem("it holds NaN or infinite numbers");
    call.out("tensor", tensor);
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

  void check_shape(const std::vector<std::int64_t>& shape) const {
    if (!options_->has("shape")) return;
    const std::vector<std::int64_t> wanted = options_->integers("shape");
    const auto fits = [](std::int64_t size, std::int64_t want) { return want < 0 || size == want; };
    if (std::ranges::equal(shape, wanted, fits)) return;
    throw BadItem(fmt::format("its shape is {}, but {}.shape is {}; {}", shape, key_, wanted,
                              options_->text("shape_fix")));
  }

  const Options* options_;
  std::string key_;
  ItemFile file_of_;
};

const Register<LoadTensorNode> load_tensor_type;

}  // namespace
}  // namespace flowrun
