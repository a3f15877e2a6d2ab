#include "nodes/io/read_array.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/node.h"

namespace flowrun {

Tensor read_stored_elements(FileCursor& file, const StoredArray& array, std::int64_t first,
                            std::int64_t count) {
  check_array_is_usable(array);
  const auto width = static_cast<std::int64_t>(c10::elementSize(array.type));
  Tensor bytes = at::empty({count, width}, at::kByte);
  file.seek(array.offset_of(first), SEEK_SET);
  const std::int64_t got = file.read(bytes.data_ptr(), bytes.numel());
  file.check();
  if (got != bytes.numel()) throw BadItem("truncated: an array ends early");
  if (array.big_endian) bytes = bytes.flip(1);
  const Tensor stored = (array.type == at::kBool ? bytes.ne(0) : bytes.view(array.type)).flatten();
  Tensor numbers = stored.to(stored.is_floating_point() ? at::kFloat : at::kLong);
  if (array.type == at::kUInt64 && numbers.lt(0).any().item<bool>())
    throw BadItem("it holds whole numbers of 2^63 or more");
  return numbers;
}

Tensor read_stored_array(FileCursor& file, const StoredArray& array) {
  constexpr std::int64_t most_tensor_elements = std::int64_t{1} << 29;
  if (array.elements() > most_tensor_elements)
    throw BadItem(fmt::format("it holds more than {} numbers", most_tensor_elements));
  std::vector<std::int64_t> shape = array.shape;
  std::vector<std::int64_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (array.fortran_order) {
    std::ranges::reverse(shape);
    std::ranges::reverse(axes);
  }
  return read_stored_elements(file, array, 0, array.elements()).view(shape).permute(axes);
}

Tensor read_table(const std::string& path) {
  try {
    FileCursor file(InputFile::open(path));
    if (file.bytes_at(0, 6) != "\x93NUMPY") throw BadItem("it is no .npy file");
    const Tensor table = read_stored_array(file, find_npy_array(file, 0));
    if (table.dim() == 0) throw BadItem("it holds a single number");
    return table;
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("the table '{}': {}", printable(path), error.what()));
  }
}

}  // namespace flowrun
