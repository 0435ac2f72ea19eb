// The model level. An operation computes in fp32 and rounds its result once; a fused operation
// rounds wherever its parts do. The contracts in kernels/ fix the order of every sum.
// Each operation that computes has a file of its name in runtime/operations, whose signature lists
// the operands in the same order. Only the last operands, and the last results, may be optional.
// The examples leave out the types, which follow each operation as `: (operands) -> results`.

#ifndef REPRISE_IR_MODEL_OPS_TD
#define REPRISE_IR_MODEL_OPS_TD

include "ir/types.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Row i of each result depends on row i of the operands alone, and all have the same rows.
def RowWise : NativeOpTrait<"RowWise"> { let cppNamespace = "::reprise::ir"; }

class Reprise_Op<string mnemonic, list<Trait> traits = []>
    : Op<Reprise_Dialect, mnemonic, traits # [Pure]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

//===- The function ---------------------------------------------------------------------------===//

def ModelOp : Op<Reprise_Dialect, "model", [IsolatedFromAbove, SingleBlock]> {
  let summary = "One step of a model";
  let description = [{
    Takes the tokens and each layer's state; returns logits, the hidden rows that they come from,
    and the new states. Each state becomes a plane of the program. `source`
    says where the checkpoint is. The arena planner adds the two sizes, in bytes for each row.

    A model within a model is its drafter. Its one `kv` is the outer model's last, and it sees no
    key at position 0: the key of a token and the hidden row before it stands at the token's own.

        reprise.model @llama(%tokens: !reprise.tokens, %kv: !kv) attributes {...} { ... }
  }];
  let arguments = (ins SymbolNameAttr:$architecture,
                       DefaultValuedOptionalAttr<StrAttr, [{""}]>:$source,
                       UnitAttr:$random_weights,
                       DefaultValuedOptionalAttr<Positive, "1">:$max_positions,
                       OptionalAttr<I64Attr>:$trunk_row_bytes,
                       OptionalAttr<I64Attr>:$head_row_bytes);
  let regions = (region SizedRegion<1>:$code);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def ReturnOp : Op<Reprise_Dialect, "return", [Pure, Terminator, HasParent<"ModelOp">]> {
  let summary = "Ends a step";
  let description = [{
        reprise.return %logits, %hidden, %kv
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===- Weights --------------------------------------------------------------------------------===//

include "ir/weight_ops.td"

//===- Rows -----------------------------------------------------------------------------------===//

def EmbedOp : Reprise_Op<"embed"> {
  let summary = "Looks up each token's row of a table";
  let description = [{
        %x = reprise.embed %tokens, %table
  }];
  let arguments = (ins Tokens:$tokens, PlainMatrix:$table);
  let results = (outs F32StepRows:$y);
}

def InputOp : Reprise_Op<"input"> {
  let summary = "Rows that each step brings besides its tokens";
  let description = [{
    A run gives an entry for each of its rows in the result, or with `per_run` one for all of its
    tokens. Where it gives none, they are zeros.

        %steering = reprise.input "steering" {per_run} : !reprise.rows<step 4096 x bf16>
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$per_run);
  let results = (outs Rows:$y);
  let assemblyFormat = "$name attr-dict `:` qualified(type($y))";
}

def ColumnsOp : Reprise_Op<"columns"> {
  let summary = "A view of some columns; nothing is copied";
  let description = [{
        %k = reprise.columns %qkv {first = 576 : i32}
  }];
  let arguments = (ins Rows:$x, NonNegative:$first);
  let results = (outs Rows:$y);
}

def SelectOp : Reprise_Op<"select"> {
  let summary = "Keeps the rows whose logits are read";
  let description = [{
    Operations on step rows form the program's trunk; this and those on read rows form its head.

        %read = reprise.select %x
  }];
  let arguments = (ins StepRows:$x);
  let results = (outs Rows:$y);
}

def AddOp : Reprise_Op<"add", [RowWise]> {
  let summary = "Adds a block's output to the residual stream";
  let description = [{
        %sum = reprise.add %x, %addend
  }];
  let arguments = (ins F32Rows:$x, Bf16Rows:$addend);
  let results = (outs F32Rows:$sum);
}

def AddConstantOp : Reprise_Op<"add_constant", [RowWise]> {
  let summary = "Adds the same values to each row of the residual stream";
  let description = [{
        %sum = reprise.add_constant %x {values = array<f32: 0.5, -0.25, ...>}
  }];
  let arguments = (ins F32Rows:$x, DenseF32ArrayAttr:$values);
  let results = (outs F32Rows:$sum);
}

def RmsNormOp : Reprise_Op<"rms_norm", [RowWise]> {
  let summary = "y = x / sqrt(mean(x²) + epsilon) · (offset + weight)";
  let description = [{
        %y = reprise.rms_norm %x, %weight {epsilon = 1.0e-6 : f32, offset = 1.0 : f32}
  }];
  let arguments = (ins F32Rows:$x, VectorWeight:$weight, F32Attr:$offset, F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y);
}

def HeadNormOp : Reprise_Op<"head_norm", [RowWise]> {
  let summary = "`rms_norm` of each head, which is as wide as the weight";
  let description = [{
        %y = reprise.head_norm %q, %weight {epsilon = 1.0e-6 : f32, offset = 1.0 : f32}
  }];
  let arguments = (ins Bf16Rows:$x, VectorWeight:$weight, F32Attr:$offset, F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y);
}

def GatedNormOp : Reprise_Op<"gated_norm", [RowWise]> {
  let summary = "For each head, y = x / sqrt(mean(x²) + epsilon) · weight · silu(gate)";
  let description = [{
    It rounds once, so it is no fusion of `head_norm` and `silu_gate`.

        %y = reprise.gated_norm %x, %gate, %weight {epsilon = 1.0e-6 : f32}
  }];
  let arguments = (ins Bf16Rows:$x, Bf16Rows:$gate, VectorWeight:$weight, F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y);
}

def LinearOp : Reprise_Op<"linear", [RowWise]> {
  let summary = "y = x Wᵀ + bias";
  let description = [{
    A gated matrix stands for two products and their `silu_gate`: it takes no bias, and gives bf16.

        %y = reprise.linear %x, %weight, %bias
  }];
  let arguments = (ins Bf16Rows:$x, AnyMatrix:$weight, Optional<VectorWeight>:$bias);
  let results = (outs Rows:$y);
}

class Reprise_GateOp<string function> : Reprise_Op<function # "_gate", [RowWise]> {
  let summary = "y = x · " # function # "(gate)";
  let description = "    %y = reprise." # function # "_gate %x, %gate";
  let arguments = (ins Bf16Rows:$x, Bf16Rows:$gate);
  let results = (outs Bf16Rows:$y);
}
def SiluGateOp : Reprise_GateOp<"silu">;
def SigmoidGateOp : Reprise_GateOp<"sigmoid">;

def ScaleOp : Reprise_Op<"scale", [RowWise]> {
  let summary = "y = x · factor";
  let description = [{
        %y = reprise.scale %x {factor = 12.0 : f32}
  }];
  let arguments = (ins Rows:$x, F32Attr:$factor);
  let results = (outs Rows:$y);
}

//===- Experts --------------------------------------------------------------------------------===//

include "ir/expert_ops.td"

//===- Sequences ------------------------------------------------------------------------------===//

def GdnConvOp : Reprise_Op<"gdn_conv"> {
  let summary = "The causal depthwise conv of a Gated DeltaNet layer";
  let description = [{
    A row is all q, all k, all v. SiLU follows; q and k heads get length 128^-1/2 and 1.

        %y, %new_history = reprise.gdn_conv %qkv, %taps, %history
  }];
  let arguments = (ins Bf16StepRows:$x, VectorWeight:$weight, ConvHistory:$history);
  let results = (outs Bf16StepRows:$y, ConvHistory:$new_history);
}

def GdnScanOp : Reprise_Op<"gdn_scan"> {
  let summary = "The gated delta rule";
  let description = [{
    For each token and value head, with β = sigmoid(b) and g = −exp(a_log) softplus(a + dt_bias):
    S ← exp(g) S, then S ← S + k ⊗ β (v − Sᵀk), and y = Sᵀq.

        %y, %new_state = reprise.gdn_scan %qkv, %a, %b, %a_log, %dt_bias, %state
  }];
  let arguments = (ins Bf16StepRows:$qkv, Bf16StepRows:$a, Bf16StepRows:$b, VectorWeight:$a_log,
                       VectorWeight:$dt_bias, ScanState:$state);
  let results = (outs Bf16StepRows:$y, ScanState:$new_state);
}

def RopeOp : Reprise_Op<"rope"> {
  let summary = "Rotates each head by its row's position";
  let description = [{
    With n frequencies, dimension i < n turns with i + n by position · frequencies[i] radians.
    `scale` multiplies each sine and cosine.

        %y = reprise.rope %q {frequencies = array<f32: 1.0, 0.01>, head_size = 64 : i32,
                              scale = 1.0 : f32}
  }];
  let arguments = (ins Bf16StepRows:$x, Positive:$head_size, DenseF32ArrayAttr:$frequencies,
                       F32Attr:$scale);
  let results = (outs Bf16StepRows:$y);
}

def KvAppendOp : Reprise_Op<"kv_append"> {
  let summary = "Encodes each row's key and value, and appends them to its sequence";
  let description = [{
        %new_kv = reprise.kv_append %k, %v, %kv
  }];
  let arguments = (ins Bf16StepRows:$k, Bf16StepRows:$v, Kv:$kv);
  let results = (outs Kv:$new_kv);
}

def AttentionOp : Reprise_Op<"attention"> {
  let summary = "Causal attention over the stored keys and values";
  let description = [{
    `scale` multiplies each score. A `gate` stands for a `sigmoid_gate` of the result. The keys and
    values come back unchanged, which orders this read before any later write.

        %y, %same_kv = reprise.attention %q, %kv, %gate {scale = 0.0625 : f32}
  }];
  let arguments = (ins Bf16StepRows:$q, Kv:$kv, Optional<Bf16StepRows>:$gate, F32Attr:$scale);
  let results = (outs Bf16StepRows:$y, Kv:$new_kv);
}

include "ir/sparse_ops.td"

//===- Residual streams and n-grams -----------------------------------------------------------===//

include "ir/stream_ops.td"

//===- Images ---------------------------------------------------------------------------------===//

include "ir/image_ops.td"

//===- For a drafter --------------------------------------------------------------------------===//

def KeepHiddenOp : Reprise_Op<"keep_hidden"> {
  let summary = "Keeps the rows of each sequence's last tokens";
  let description = [{
        %new_history = reprise.keep_hidden %hidden, %history
  }];
  let arguments = (ins Bf16StepRows:$x, HiddenHistory:$history);
  let results = (outs HiddenHistory:$new_history);
  let hasVerifier = 0;
}

def PreviousHiddenOp : Reprise_Op<"previous_hidden"> {
  let summary = "The row of the position before: of `x`, of the history, or zeros at position 0";
  let description = [{
    A drafter has one row of each sequence, and so no `x`.

        %y, %same_history = reprise.previous_hidden %history, %hidden
  }];
  let arguments = (ins HiddenHistory:$history, Optional<Bf16StepRows>:$x);
  let results = (outs F32StepRows:$y, HiddenHistory:$new_history);
}

def JoinOp : Reprise_Op<"join"> {
  let summary = "The columns of `left`, and then those of `right`";
  let description = [{
        %both = reprise.join %embedding, %hidden
  }];
  let arguments = (ins Bf16StepRows:$left, Bf16StepRows:$right);
  let results = (outs Bf16StepRows:$y);
}

//===- Made by passes -------------------------------------------------------------------------===//

def HadamardOp : Reprise_Op<"hadamard", [RowWise]> {
  let summary = "The orthonormal Walsh-Hadamard transform of each head";
  let description = [{
    It brings queries into the basis of keys whose encoding is rotated. `rope_append` does so itself.

        %y = reprise.hadamard %q {head_size = 256 : i32}
  }];
  let arguments = (ins Bf16Rows:$x, Positive:$head_size);
  let results = (outs Bf16Rows:$y);
}

def AdaptOp : Reprise_Op<"adapt"> {
  let summary = "Adds B (A x) to the product of `x` and `weight`, in each row that has an adapter";
  let description = [{
    A and B come with the step, and `site` says which of an adapter's. Sites count up from 0.

        %y = reprise.adapt %x, %weight, %product {site = 0 : i32}
  }];
  let arguments = (ins Bf16StepRows:$x, PlainMatrix:$weight, StepRows:$product, NonNegative:$site);
  let results = (outs StepRows:$y);
}

def AddNormOp : Reprise_Op<"add_norm", [RowWise]> {
  let summary = "`add`, then `rms_norm`";
  let description = [{
    The sum is a result only where something reads it.

        %y, %sum = reprise.add_norm %x, %addend, %weight {epsilon = ..., offset = ...}
  }];
  let arguments = (ins F32Rows:$x, Bf16Rows:$addend, VectorWeight:$weight, F32Attr:$offset,
                       F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y, Optional<F32Rows>:$sum);
}

def RopeAppendOp : Reprise_Op<"rope_append"> {
  let summary = "`head_norm` and `rope` of q and k, then `kv_append`";
  let description = [{
    `norms` are the weights for q and for k, or none. Unlike its parts, it does not round a rotated
    head to bf16 before it encodes or transforms it.

        %rotated_q, %new_kv = reprise.rope_append %q, %k, %v, %kv, %q_norm, %k_norm {...}
  }];
  let arguments = (ins Bf16StepRows:$q, Bf16StepRows:$k, Bf16StepRows:$v, Kv:$kv,
                       Variadic<VectorWeight>:$norms, F32Attr:$offset, F32Attr:$epsilon,
                       DenseF32ArrayAttr:$frequencies, F32Attr:$scale);
  let results = (outs Bf16StepRows:$rotated_q, Kv:$new_kv);
}

#endif  // REPRISE_IR_MODEL_OPS_TD
