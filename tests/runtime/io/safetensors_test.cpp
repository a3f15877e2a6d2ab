#include "runtime/safetensors.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/random.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string safetensors_bytes(const std::string& header, std::size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return std::string(length.data(), length.size()) + header + std::string(data_bytes, '\0');
}

TEST(Safetensors, RoundTripsEveryTypeAndLayout) {
  const Tensor values = Random(1).normal({3, 4});
  const TensorMap tensors{{"float", values},
                          {"transposed", values.t()},
                          {"half", values.to(at::kBFloat16)},
                          {"flags", values > 0},
                          {"count", at::scalar_tensor(7, at::kLong)},
                          {"empty", at::zeros({0, 2})}};
  const TensorMap read = decode_safetensors(encode_safetensors(tensors));
  ASSERT_EQ(read.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(read.at(name).equal(tensor)) << name;
}

TEST(Safetensors, RefusesHeadersThatLie) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"a":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}})", "cut short"},
      {R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", "do not fit its shape"},
      {R"({"a":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}})", "no whole number"},
      {R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})",
       "impossibly large"},
      {R"({"a":{"dtype":"C64","shape":[1],"data_offsets":[0,8]}})", "unsupported dtype C64"},
      {R"({"a":{"dtype":"F32"}})", "needs a dtype, a shape and two data_offsets"},
      {R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},
           "b":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})",
       "overlaps"},
      {std::string(100'000, '['), "nested too deeply"},
      {"[]", "no JSON object"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { decode_safetensors(safetensors_bytes(entry.first, 8)); },
                ThrowsMessage<InputError>(HasSubstr(entry.second)));
  }
  EXPECT_THAT([] { decode_safetensors("not a safetensors file"); },
              ThrowsMessage<InputError>(HasSubstr("the limit is")));
}

}  // namespace
}  // namespace flowrun::test
