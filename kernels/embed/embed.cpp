#include "kernels/embed/embed.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const EmbedArgs& args) {
  const Contract check = step_contract("embed", args.step);
  check_matrix(check, args.table);
  if (args.table.gated) check.refuse("the table is gated; only a product may be");
  check.rows("y", args.y, args.table.columns);
}

}  // namespace reprise
