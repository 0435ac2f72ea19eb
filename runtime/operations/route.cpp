#include "kernels/route/route.h"

#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Route {
  static constexpr std::string_view kName = "route";
  static constexpr OperandSlot kOperands[] = {reads("logits"), writes("experts"), writes("shares")};
  static constexpr AttributeSlot kAttributes[] = {count("normalises")};

  static void verify(const CheckedOperation& op) {
    const int32_t experts = op.width("logits");
    const int32_t used = op.width("experts");
    expect_between("the number of experts", experts, 1, kMaxExperts);
    expect_between("the number of used experts", used, 1, std::min(experts, kMaxUsedExperts));
    expect_between("normalises", op.count("normalises"), 0, 1);
    op.expect_rows("logits", kFp32, experts, sizeof(float));
    for (const char* name : {"experts", "shares"}) op.expect_rows(name, kFp32, used, sizeof(float));
  }

  static RouteArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .logits = op.rows<float>("logits"),
            .normalises = op.count("normalises") == 1,
            .experts = op.rows<float>("experts"),
            .shares = op.rows<float>("shares")};
  }
};

}  // namespace

constinit const OperationKind route = kind_of<Route>();

}  // namespace reprise::operations
