#include "kernels/ngrams/ngrams.h"
#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct NgramEmbed {
  static constexpr std::string_view kName = "ngram_embed";
  static constexpr OperandSlot kOperands[] = {weight("table"), writes_plane("history"),
                                              writes("y")};
  /// A multiplier takes two words, the low one first.
  static constexpr AttributeSlot kAttributes[] = {
      count("length"), count("end_token"), words("multipliers"), words("sizes"), words("offsets")};

  static Plane plane(const OperationView& op) {
    return {.name = "tokens",
            .retention = Retention::kWindow,
            .bytes = sizeof(TokenId),
            .window = op.count("length") - 1};
  }

  static NgramHash hash_of(const OperationView& op) {
    const int32_t length = op.count("length");
    NgramHash hash{length, op.length("sizes") / (length - 1), op.count("end_token")};
    for (int32_t i = 0; i < length; ++i)
      hash.multipliers[i] =
          op.word("multipliers", 2 * i) | uint64_t{op.word("multipliers", 2 * i + 1)} << 32;
    for (int32_t i = 0; i < hash.heads(); ++i) {
      hash.sizes[i] = op.word("sizes", i);
      hash.offsets[i] = op.word("offsets", i);
    }
    return hash;
  }

  static void verify(const CheckedOperation& op) {
    const WeightShape& table = op.weight("table");
    if (table.kind != WeightShape::Kind::kTable) fail("its weight is not a table");
    const int32_t length = op.count("length");
    const int32_t heads = op.length("sizes");
    expect_between("length", length, 2, kMaxNgram);
    expect_equal("the length of multipliers", op.length("multipliers"), uint64_t{2} * length);
    expect_between("the number of heads", heads, 1, kMaxNgramHeads);
    expect_multiple("the number of heads", heads, length - 1);
    expect_equal("the number of offsets", op.length("offsets"), heads);
    for (int32_t head = 0; head < heads; ++head) {
      expect_index("the offset of a head", op.word("offsets", head), table.rows);
      expect_between("the size of a head", op.word("sizes", head), 1,
                     table.rows - op.word("offsets", head));
    }
    op.width_in_units("y", kVectorElements);
    op.expect_rows("y", kBf16, int64_t{heads} * table.columns);
  }

  static NgramEmbedArgs bind(const BoundOperation& op) {
    return {.step = op.step(),
            .hash = hash_of(op),
            .table = op.table("table", op.step().limits.rows * op.length("sizes")),
            .kept_tokens = op.blocks("history", BlockKind::kWindowRow),
            .results = op.last_results(),
            .y = op.rows<Bf16>("y")};
  }

  // The device never reads the table.
  static void adjust_cost(const OperationView&, OperationCost& cost) { cost.weight_bytes = 0; }
};

}  // namespace

constinit const OperationKind ngram_embed = kind_of<NgramEmbed>();

}  // namespace reprise::operations
