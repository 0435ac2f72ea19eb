// A mixture of experts. Part of model_ops.td.
//
// A row has a *slot* for each expert that it uses. Between `dispatch` and `combine` a value is
// *sorted*: it is as wide as all slots together, and its memory holds one short row for each slot
// of the step, in the order of their experts. Only these operations can read it, or the table.
// They count as row-wise, since the order changes no row's result.

def RouteOp : Reprise_Op<"route", [RowWise]> {
  let summary = "Picks each row's experts, and their shares";
  let description = [{
    The experts with the greatest logits, in falling order; of equal ones the lower index goes
    first. The shares are a softmax: over those alone if it `normalises`, and else over all.

        %experts, %shares = reprise.route %logits {normalises = 1 : i32}
  }];
  let arguments = (ins F32Rows:$logits, ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>:$normalises);
  let results = (outs F32Rows:$experts, F32Rows:$shares);
}

def DispatchOp : Reprise_Op<"dispatch", [RowWise]> {
  let summary = "Copies each row for each of its experts, sorted by expert";
  let description = [{
    An expert may get any number of rows. The table says where each expert's rows are, and where
    each slot went; it has 4 words for a row and 5 for each slot.

        %sorted, %table = reprise.dispatch %x, %experts {expert_count = 256 : i32}
  }];
  let arguments = (ins Bf16Rows:$x, F32Rows:$experts, Positive:$expert_count);
  let results = (outs Bf16Rows:$sorted, F32Rows:$table);
  let extraClassDeclaration = [{
    static int64_t tableWidth(int64_t slots) { return 4 + 5 * slots; }
  }];
}

def GroupedLinearOp : Reprise_Op<"grouped_linear", [RowWise]> {
  let summary = "`linear` of each sorted row with the matrix of its expert";
  let description = [{
        %y = reprise.grouped_linear %sorted, %table, %groups
  }];
  let arguments = (ins Bf16Rows:$x, F32Rows:$table, Groups:$groups);
  let results = (outs Bf16Rows:$y);
}

def CombineOp : Reprise_Op<"combine", [RowWise]> {
  let summary = "Adds up the results of a row's experts";
  let description = [{
    Each times its share, slot by slot. `shared` is nothing, or the result of an expert that all rows
    use and then one column, whose sigmoid is its share. That comes last.

        %y = reprise.combine %results, %table, %shares, %shared, %shared_gate
  }];
  let arguments = (ins Bf16Rows:$x, F32Rows:$table, F32Rows:$shares, Variadic<Rows>:$shared);
  let results = (outs Bf16Rows:$y);
}
