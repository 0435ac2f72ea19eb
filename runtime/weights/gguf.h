#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/json_fields.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

/// One GGUF file, whose structure has been verified. It points into the bytes that it was given.
class Gguf {
 public:
  /// `origin` starts every error message.
  Gguf(std::span<const std::byte> file, std::string origin);

  /// The bytes of the header of a file that begins with `start`. More than `start` has means at
  /// least that many. If `start` is enough to refuse the file, it is the size of `start`.
  static uint64_t header_bytes(std::span<const std::byte> start);

  const std::string& origin() const { return origin_; }
  /// The metadata. A list stands there as a note of its length.
  JsonFields fields() const;
  // A list of the metadata. One that is absent has no items.
  std::vector<std::string_view> strings(std::string_view key) const;
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<float> floats(std::string_view key) const;

  /// The tensors under the file's own names, with the rows as the first dimension. One whose type
  /// cannot be read has the type's name, and no bytes.
  const StoredTensors& tensors() const { return tensors_; }

 private:
  class Cursor;
  struct List {
    uint32_t type;
    uint64_t count;
    std::span<const std::byte> bytes;
  };

  struct Place;

  explicit Gguf(std::string origin);

  std::vector<Place> read_header(Cursor& cursor);
  void read_metadata(Cursor& cursor, uint64_t count);
  void place_tensors(std::vector<Place> places, uint64_t header_end,
                     std::span<const std::byte> file);

  std::string origin_;
  std::shared_ptr<OrderedJson> metadata_;
  std::map<std::string, List, std::less<>> lists_;
  StoredTensors tensors_;
};

/// The types of tensor that can be read, as GGUF spells them.
std::vector<std::string> readable_gguf_types();

}  // namespace reprise
