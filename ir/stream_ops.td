// Several residual streams, and the n-gram embeddings that join them. Part of model_ops.td.
// A row holds the streams side by side.

def StreamNormOp : Reprise_Op<"stream_norm", [RowWise]> {
  let summary = "Adds a block's output to each stream, and takes `rms_norm` of each";
  let description = [{
    `x` is all streams, or one that stands for each. `added` is nothing, a block's output, or that
    and one gate for each stream: sum = x + output · 2 sigmoid(gate / streams). The norm takes the
    sum before any rounding, and its weight covers all streams.

        %y, %sum = reprise.stream_norm %x, %weight, %output, %gates {streams = 4 : i32, ...}
  }];
  let arguments = (ins Rows:$x, VectorWeight:$weight, Variadic<Rows>:$added, Positive:$streams,
                       F32Attr:$offset, F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y, Optional<Rows>:$sum);
}

def ScaledSiluOp : Reprise_Op<"scaled_silu", [RowWise]> {
  let summary = "y = silu(x · factor)";
  let description = [{
        %y = reprise.scaled_silu %x {factor = 0.25 : f32}
  }];
  let arguments = (ins F32Rows:$x, F32Attr:$factor);
  let results = (outs Bf16Rows:$y);
}

def MixStreamsOp : Reprise_Op<"mix_streams", [RowWise]> {
  let summary = "The mean over the streams of x · sigmoid(logits)";
  let description = [{
        %input = reprise.mix_streams %normed, %logits
  }];
  let arguments = (ins Bf16Rows:$x, Bf16Rows:$logits);
  let results = (outs Bf16Rows:$y);
}

def NgramEmbedOp : Reprise_Op<"ngram_embed"> {
  let summary = "Looks up one row of a table for each hash of the last few tokens";
  let description = [{
    An equal share of the heads has n-grams of each length from 2 on. A head xors each token times
    the multiplier of its distance, in 64 bits; its row is that modulo its size, plus its offset. A
    multiplier is given as its low 32 bits and its high ones. `end_token` stands for the tokens
    before the start, and before an earlier end token.

        %e, %new_history = reprise.ngram_embed %tokens, %table, %history {end_token = 2 : i32, ...}
  }];
  let arguments = (ins Tokens:$tokens, TableWeight:$table, TokenHistory:$history,
                       NonNegative:$end_token, DenseI64ArrayAttr:$multipliers,
                       DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$offsets);
  let results = (outs Bf16StepRows:$y, TokenHistory:$new_history);
}

def NgramGateOp : Reprise_Op<"ngram_gate", [RowWise]> {
  let summary = "Gives each stream as much of a value as its query suits its key";
  let description = [{
    With s = key · query / sqrt(width), y = sigmoid(sign(s) · sqrt(max(|s|, 1e-6))) · value.

        %gated = reprise.ngram_gate %key, %query, %value
  }];
  let arguments = (ins Bf16Rows:$key, Bf16Rows:$query, Bf16Rows:$value);
  let results = (outs F32Rows:$y);
}

def NgramConvOp : Reprise_Op<"ngram_conv"> {
  let summary = "y = streams + gated + silu(conv(x))";
  let description = [{
    The conv is causal and depthwise. Its taps are spread evenly over the history's window.

        %y, %new_history = reprise.ngram_conv %x, %taps, %gated, %streams, %history
  }];
  let arguments = (ins Bf16StepRows:$x, VectorWeight:$weight, F32StepRows:$gated,
                       F32StepRows:$streams, NgramHistory:$history);
  let results = (outs F32StepRows:$y, NgramHistory:$new_history);
}
