#pragma once

// The IQ encodings below 4 bits give each 8 columns, an *octet*, an index into a codebook and its
// signs. A device keeps just those, and looks the codes up inside the product.
//
// An entry has 4 bits for each of its columns, from the low bits up, and so has an octet's word of
// codes. Code 15 − c is the negative of code c.

#include "kernels/codecs/packed_form.h"

namespace reprise {

/// The entries of all codebooks, in the order of the enum.
extern constinit const uint32_t kCodebookEntries[];  // NOLINT(bugprone-dynamic-static-initializers)
#ifdef __CUDACC__
[[maybe_unused]] static __device__ const uint32_t kCodebookEntriesOnDevice[] = {
#include "kernels/codecs/codebook_entries.def"
};
#endif

/// The four octets of 32 consecutive columns of a row, as a device keeps them.
template <typename Words>
struct Cell {
  /// The low byte of each index. The IQ3 books have entries of 4 columns: the second word has the
  /// index of each octet's second half.
  Words indices[2];
  /// Bit 4j + i negates column j of octet i. IQ2_XS has the ninth bit of the index in place of the
  /// last column's sign, which follows from the others: their number is even.
  Words signs;
  /// For each octet in turn, the rest of its indices. In IQ1 a fourth bit lowers all 8 codes by 1.
  Words high;
};

/// Which parts of a Cell a codebook uses, and where its entries are.
struct CellShape {
  int32_t first_entry;
  int32_t entries;
  int32_t index_words;
  int32_t sign_words;
  int32_t high_bytes;

  REPRISE_INLINE constexpr int32_t words() const { return index_words + sign_words; }
  REPRISE_INLINE constexpr int32_t bytes() const { return 4 * words() + high_bytes; }
};

REPRISE_INLINE constexpr CellShape shape_of(Codebook codebook) {
  switch (codebook) {
    case Codebook::kIq1:
      return {0, 2048, 1, 0, 2};
    case Codebook::kIq2Xxs:
      return {2048, 256, 1, 1, 0};
    case Codebook::kIq2Xs:
      return {2304, 512, 1, 1, 0};
    case Codebook::kIq2S:
      return {2816, 1024, 1, 1, 1};
    case Codebook::kIq3Xxs:
      return {3840, 256, 2, 1, 0};
    case Codebook::kIq3S:
      return {4096, 512, 2, 1, 1};
    case Codebook::kNone:
      break;
  }
  return {};
}

inline constexpr int32_t kMostCodebookEntries = 2048;

REPRISE_INLINE inline const uint32_t* entries_of(Codebook codebook) {
#ifdef __CUDA_ARCH__
  return kCodebookEntriesOnDevice + shape_of(codebook).first_entry;
#else
  return kCodebookEntries + shape_of(codebook).first_entry;
#endif
}

/// The codes of one of a cell's octets, on the lanes `L` of decoding.h.
template <Codebook kCodebook, typename L, typename Words = L::Words>
REPRISE_INLINE inline Words octet_of(const Cell<Words>& cell, int32_t octet,
                                     const uint32_t* entries = entries_of(kCodebook)) {
  constexpr CellShape kShape = shape_of(kCodebook);
  constexpr uint32_t kEachColumn = 0x11111111;
  const Words index = cell.indices[0] >> 8 * octet & 0xFF;
  const Words high = cell.high >> 2 * kShape.high_bytes * octet;
  if constexpr (kCodebook == Codebook::kIq1) {
    return L::gather(entries, index | (high & 7) << 8) - (high >> 3 & 1) * kEachColumn;
  } else {
    Words signs = cell.signs >> octet & kEachColumn;
    Words codes;
    if constexpr (kCodebook == Codebook::kIq2Xs) {
      codes = L::gather(entries, index | signs >> 28 << 8);
      // The product's top nibble counts the signs.
      signs &= kEachColumn >> 4;
      signs |= signs * kEachColumn & 1U << 28;
    } else if constexpr (kShape.index_words == 1) {
      codes = L::gather(entries, index | (high & 3) << 8);
    } else {
      const Words second = cell.indices[1] >> 8 * octet & 0xFF;
      codes = L::gather(entries, index | (high & 1) << 8) |
              L::gather(entries, second | (high & 2) << 7) << 16;
    }
    return codes ^ signs * 15;
  }
}

}  // namespace reprise
