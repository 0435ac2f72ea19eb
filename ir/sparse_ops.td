// Sparse attention. Part of model_ops.td.
//
// Keys go in *key blocks* of `block` positions, from position `delay` on. That is 1 for a drafter,
// whose keys stand one position late, and else 0. A query sees the full blocks that its indexer
// picks, and all keys after the last full one.

def PoolKeysOp : Reprise_Op<"pool_keys"> {
  let summary = "In each row that ends a key block, the block's pooled key";
  let description = [{
    That is `head_norm` of the mean of its rows, and then `rope` at its first position.

        %pooled, %new_open = reprise.pool_keys %k, %norm, %open {frequencies = ..., ...}
  }];
  let arguments = (ins Bf16StepRows:$x, VectorWeight:$norm, OpenBlock:$history, F32Attr:$offset,
                       F32Attr:$epsilon, DenseF32ArrayAttr:$frequencies, F32Attr:$scale);
  let results = (outs Bf16StepRows:$y, OpenBlock:$new_history);
}

def IndexAppendOp : Reprise_Op<"index_append"> {
  let summary = "Appends the pooled key of each block that the step ends";
  let description = [{
        %new_index = reprise.index_append %pooled, %index
  }];
  let arguments = (ins Bf16StepRows:$x, BlockIndex:$index);
  let results = (outs BlockIndex:$new_index);
}

def PickBlocksOp : Reprise_Op<"pick_blocks"> {
  let summary = "Lists each row's best key blocks, in ascending order";
  let description = [{
    A block's score is the sum over the heads of max(q · its pooled key, 0). Of equal scores the
    lower block wins. A row picks as many as the result has columns, if it has so many.

        %picked, %same_index = reprise.pick_blocks %q, %index
  }];
  let arguments = (ins Bf16StepRows:$q, BlockIndex:$index);
  let results = (outs F32StepRows:$picked, BlockIndex:$new_index);
}

def SparseAttentionOp : Reprise_Op<"sparse_attention"> {
  let summary = "`attention` over the picked key blocks, and the keys after the last full one";
  let description = [{
        %y, %same_kv = reprise.sparse_attention %q, %kv, %picked, %gate {block = 4 : i32, ...}
  }];
  let arguments = (ins Bf16StepRows:$q, Kv:$kv, F32StepRows:$picked, Optional<Bf16StepRows>:$gate,
                       F32Attr:$scale, Positive:$block, NonNegative:$delay);
  let results = (outs Bf16StepRows:$y, Kv:$new_kv);
}
