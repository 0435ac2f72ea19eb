// The format: "GGUF", a version, the numbers of tensors and of keys, the metadata, each tensor's
// name, dimensions, type and offset, and then the aligned data. All of it is little-endian.

#include "runtime/weights/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <nlohmann/json.hpp>

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

constexpr uint64_t kMaxHeaderBytes = 256 << 20;
constexpr uint64_t kMaxListItems = program_limits::kVocabulary;
constexpr uint64_t kMaxGgufDimensions = 4;

enum ValueType : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kList,
  kUint64,
  kInt64,
  kFloat64,
};

/// GGUF's names for its types, by number, for refusals. Those without a name were withdrawn.
constexpr std::string_view kTensorTypes[] = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4", "Q1_0",   "Q2_0"};

void expect_at_most(std::string_view what, uint64_t count, uint64_t limit) {
  if (count > limit) fail("it claims {} {}; the limit is {}", count, what, grouped(limit));
}

struct ReadableType {
  int64_t number;
  std::string_view name;
  WeightEncoding packing = WeightEncoding::kBf16;

  std::string spelling() const { return upper_case(name); }
};

constexpr ReadableType kReadableTypes[] = {
    {0, "f32"},
    {1, "f16"},
    {30, "bf16"},
#define REPRISE_ENCODING(symbol, name, id, gguf, ...) {gguf, #name, WeightEncoding::symbol},
#include "kernels/codecs/encodings.def"
};

/// Sets the type, and returns the bytes that the tensor takes.
uint64_t set_type(StoredTensor& tensor, uint32_t number) {
  const auto* type = std::ranges::find(kReadableTypes, int64_t{number}, &ReadableType::number);
  if (type == std::end(kReadableTypes)) {
    tensor.type = number < std::size(kTensorTypes) ? kTensorTypes[number] : "";
    if (tensor.type.empty()) tensor.type = text("number {}", number);
    return 0;
  }
  tensor.type = type->spelling();
  tensor.packing = type->packing;
  const Codec codec = codec_of(tensor.packing);
  if (tensor.packing != WeightEncoding::kBf16 && tensor.shape.size() < 2)
    fail("it is {} {}; only a matrix may be quantised", tensor.type, shape_text(tensor.shape));
  if (tensor.shape.back() % codec.block_columns != 0) {
    fail("a row has {} values; in {} it must have a multiple of {}", grouped(tensor.shape.back()),
         tensor.type, codec.block_columns);
  }
  return codec.row_bytes(tensor.element_count()) * (tensor.type == "F32" ? 2 : 1);
}

}  // namespace

std::vector<std::string> readable_gguf_types() {
  std::vector<std::string> names;
  for (const ReadableType& type : kReadableTypes) {
    if (type.number >= 0) names.push_back(type.spelling());
  }
  return names;
}

class Gguf::Cursor {
 public:
  explicit Cursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  size_t position() const { return position_; }
  /// Where a `take` past the last byte would have ended. 0 if there was none within the limit.
  uint64_t wanted_end() const { return wanted_end_; }
  std::span<const std::byte> since(size_t start) const {
    return bytes_.subspan(start, position_ - start);
  }

  std::span<const std::byte> take(uint64_t count) {
    if (count > bytes_.size() - position_) {
      if (count <= kMaxHeaderBytes - position_) wanted_end_ = position_ + count;
      fail("the file is truncated or damaged: {} bytes are needed at byte {}, and it has {}", count,
           grouped(position_), grouped(bytes_.size()));
    }
    if (position_ + count > kMaxHeaderBytes)
      fail("the header is larger than the limit of {}", mebibytes(kMaxHeaderBytes));
    position_ += count;
    return since(position_ - count);
  }

  template <typename Number>
  Number number() {
    Number value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  std::string_view string() {
    const auto bytes = take(number<uint64_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::string name() {
    const std::string_view name = string();
    expect_at_most("bytes in a name", name.size(), program_limits::kNameBytes);
    return std::string(name);
  }

  OrderedJson scalar(uint32_t type) {
    switch (type) {
      case kUint8:
        return number<uint8_t>();
      case kInt8:
        return number<int8_t>();
      case kUint16:
        return number<uint16_t>();
      case kInt16:
        return number<int16_t>();
      case kUint32:
        return number<uint32_t>();
      case kInt32:
        return number<int32_t>();
      case kUint64:
        return number<uint64_t>();
      case kInt64:
        return number<int64_t>();
      case kFloat32:
        return number<float>();
      case kFloat64:
        return number<double>();
      case kBool:
        return number<uint8_t>() != 0;
      case kString:
        return string();
      case kList:
        fail("lists within lists are not supported");
      default:
        fail("the value's type is {}; it must be from 0 to {}", type, uint32_t{kFloat64});
    }
  }

  /// Without their values, which makes a vocabulary cheap for those who do not need it.
  void skip_items(uint32_t type, uint64_t count) {
    if (type == kString) {
      for (uint64_t i = 0; i < count; ++i) string();
    } else if (count > 0) {
      const size_t start = position_;
      scalar(type);
      take((position_ - start) * (count - 1));
    }
  }

  std::vector<int64_t> shape() {
    const auto dimensions = number<uint32_t>();
    if (dimensions < 1 || dimensions > kMaxGgufDimensions)
      fail("it has {} dimensions; it must have 1 to {}", dimensions, kMaxGgufDimensions);
    std::vector<int64_t> extents;
    uint64_t elements = 1;
    for (uint32_t i = 0; i < dimensions; ++i) {
      const auto extent = number<uint64_t>();
      const uint64_t most =
          i == 1 && dimensions == 2 ? program_limits::kTableRows : program_limits::kExtent;
      if (extent < 1 || extent > most)
        fail("a dimension is {}; it must be from 1 to {}", extent, grouped(most));
      expect_at_most("values", elements *= extent, program_limits::kWeightElements);
      extents.insert(extents.begin(), static_cast<int64_t>(extent));
    }
    return extents;
  }

 private:
  std::span<const std::byte> bytes_;
  size_t position_ = 0;
  uint64_t wanted_end_ = 0;
};

struct Gguf::Place {
  uint64_t offset;
  uint64_t size;
  StoredTensors::iterator tensor;
};

Gguf::Gguf(std::string origin)
    : origin_(std::move(origin)), metadata_(std::make_shared<OrderedJson>(OrderedJson::object())) {}

Gguf::Gguf(std::span<const std::byte> file, std::string origin) : Gguf(std::move(origin)) {
  const std::string_view contents(reinterpret_cast<const char*>(file.data()), file.size());
  if (contents.starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer, not the model; run `git lfs pull`", origin_);
  if (!contents.starts_with("GGUF"))
    fail("{} is not a GGUF file: it does not start with the letters GGUF", origin_);
  Cursor cursor(file);
  std::vector<Place> places = read_header(cursor);
  place_tensors(std::move(places), cursor.position(), file);
}

uint64_t Gguf::header_bytes(std::span<const std::byte> start) {
  Cursor cursor(start);
  try {
    Gguf("").read_header(cursor);
    return cursor.position();
  } catch (const Error&) {
    return std::max<uint64_t>(cursor.wanted_end(), start.size());
  }
}

std::vector<Gguf::Place> Gguf::read_header(Cursor& cursor) {
  std::vector<Place> places;
  within(origin_, [&] {
    cursor.take(4);
    const auto version = cursor.number<uint32_t>();
    if (version == 2 << 24 || version == 3 << 24) fail("big-endian files are not supported");
    if (version != 2 && version != 3) fail("the GGUF version is {}; it must be 2 or 3", version);
    const auto tensors = cursor.number<uint64_t>();
    expect_at_most("tensors", tensors, program_limits::kTensors);
    read_metadata(cursor, cursor.number<uint64_t>());
    for (uint64_t i = 0; i < tensors; ++i) {
      const auto [entry, is_new] = tensors_.try_emplace(cursor.name());
      within("tensor " + printable(entry->first), [&, entry = entry, is_new = is_new] {
        if (!is_new) fail("it is listed twice");
        entry->second.shape = cursor.shape();
        const uint64_t size = set_type(entry->second, cursor.number<uint32_t>());
        places.push_back({cursor.number<uint64_t>(), size, entry});
      });
    }
  });
  return places;
}

void Gguf::read_metadata(Cursor& cursor, uint64_t count) {
  expect_at_most("keys", count, kMaxOrderedJsonKeys);
  for (uint64_t i = 0; i < count; ++i) {
    const std::string key = cursor.name();
    if (metadata_->contains(key)) fail("the key {} is listed twice", printable(key));
    within(printable(key), [&] {
      const auto type = cursor.number<uint32_t>();
      if (type != kList) {
        (*metadata_)[key] = cursor.scalar(type);
        return;
      }
      const auto item_type = cursor.number<uint32_t>();
      const auto items = cursor.number<uint64_t>();
      expect_at_most("items", items, kMaxListItems);
      const size_t start = cursor.position();
      cursor.skip_items(item_type, items);
      lists_.emplace(key, List{item_type, items, cursor.since(start)});
      (*metadata_)[key] = OrderedJson::array({text("{} items", grouped(items))});
    });
  }
}

void Gguf::place_tensors(std::vector<Place> places, uint64_t header_end,
                         std::span<const std::byte> file) {
  const uint64_t alignment = fields().integer("general.alignment", 1, 1 << 20, 32);
  if (!std::has_single_bit(alignment))
    fields().refuse("general.alignment", "it must be a power of two");
  const auto data = file.subspan(std::min<uint64_t>(file.size(), round_up(header_end, alignment)));
  std::ranges::sort(places, {}, &Place::offset);
  uint64_t taken = 0;
  for (const auto& [offset, size, entry] : places) {
    const std::string what = text("{}: tensor {}", origin_, printable(entry->first));
    if (offset % alignment != 0)
      fail("{} starts at byte {} of the data, which is no multiple of {}", what, offset, alignment);
    if (offset < taken)
      fail("{} starts at byte {} of the data, within the one before", what, grouped(offset));
    if (offset > data.size() || size > data.size() - offset) {
      fail("{} takes {} bytes from byte {} of the data, which has {}; the file is truncated", what,
           size, offset, data.size());
    }
    entry->second.bytes = data.subspan(offset, size);
    taken = offset + size;
  }
}

JsonFields Gguf::fields() const { return {*metadata_, origin_ + ": "}; }

std::vector<std::string_view> Gguf::strings(std::string_view key) const {
  if (!fields().has(key)) return {};
  const auto list = lists_.find(key);
  if (list == lists_.end() || list->second.type != kString)
    fields().refuse(key, "it must be a list of strings");
  Cursor cursor(list->second.bytes);
  std::vector<std::string_view> items(list->second.count);
  for (std::string_view& item : items) item = cursor.string();
  return items;
}

std::vector<int64_t> Gguf::integers(std::string_view key) const {
  if (!fields().has(key)) return {};
  const auto list = lists_.find(key);
  const uint32_t type = list != lists_.end() ? list->second.type : kString;
  if (type > kInt32 && type != kUint64 && type != kInt64)
    fields().refuse(key, "it must be a list of whole numbers");
  Cursor cursor(list->second.bytes);
  std::vector<int64_t> items(list->second.count);
  for (int64_t& item : items) item = cursor.scalar(type).get<int64_t>();
  return items;
}

std::vector<float> Gguf::floats(std::string_view key) const {
  if (!fields().has(key)) return {};
  const auto list = lists_.find(key);
  if (list == lists_.end() || list->second.type != kFloat32)
    fields().refuse(key, "it must be a list of numbers");
  Cursor cursor(list->second.bytes);
  std::vector<float> items(list->second.count);
  for (float& item : items) item = cursor.number<float>();
  return items;
}

}  // namespace reprise
