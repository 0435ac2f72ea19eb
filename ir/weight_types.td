// Encodings, and the types and attributes of weights. Part of types.td.

include "ir/packed_encodings.td"

// Its values are those of the program schema's Encoding. Packed ones are for matrices alone.
def Encoding : Reprise_Enum<"Encoding", "how values are held on the device", !listconcat([
  I32EnumCase<"kBf16", 0, "bf16">, I32EnumCase<"kF32", 1, "f32">,
  // For keys and values alone.
  I32EnumCase<"kF16", 2, "f16">, I32EnumCase<"kInt8", 3, "int8">,
  I32EnumCase<"kRotatedInt8", 4, "int8_rot">, I32EnumCase<"kRotatedQ4", 5, "q4_0_rot">],
  PackedEncodings)>;

def WeightKind : Reprise_Enum<"WeightKind", "what a weight is for", [
  I32EnumCase<"kVector", 0, "vector">, I32EnumCase<"kMatrix", 1, "matrix">,
  I32EnumCase<"kGated", 2, "gated">, I32EnumCase<"kTable", 3, "table">]>;

def Weight : Reprise_Type<"Weight", "weight"> {
  let summary = "a weight that operations can read";
  let description = [{
    `!reprise.weight<matrix 1024 x 4096 bf16>` has one row for each output. In a `gated` matrix the
    first half of the rows gates the second. A `vector` is read element by element. A `table` stays
    with the host, which reads the rows that a step wants.

    A matrix may be packed, as in `<matrix 1024 x 4096 q4_k>`, and then stands for its values rounded
    to bf16. The halves of a gated matrix may differ: `<gated 1024 x 4096 q4_k, q6_k>`.
  }];
  let parameters = (ins "WeightKind":$kind, "int64_t":$rows, "int64_t":$columns,
                        "Encoding":$encoding,
                        OptionalParameter<"std::optional<Encoding>">:$up_encoding);
  let builders = [TypeBuilder<(ins "WeightKind":$kind, "int64_t":$rows, "int64_t":$columns,
                                   "Encoding":$encoding), [{
    return $_get($_ctxt, kind, rows, columns, encoding, std::nullopt);
  }]>];
  let assemblyFormat = "`<` $kind $rows `x` $columns $encoding (`,` $up_encoding^)? `>`";
  let genVerifyDecl = 1;
}

def Groups : Reprise_Type<"Groups", "groups"> {
  let summary = "groups of weights";
  let description = [{
    `!reprise.groups<8 x <gated 1024 x 2048 q4_k>>` is 8 matrices of that type, such as a layer's
    experts. Each is laid out as a matrix of its own, at a fixed stride.
  }];
  let parameters = (ins "int64_t":$count, Weight:$group);
  let assemblyFormat = "`<` $count `x` $group `>`";
  let genVerifyDecl = 1;
}

def Placement : Reprise_Enum<"Placement", "where a weight lies", [
  I32EnumCase<"kDevice", 0, "device">, I32EnumCase<"kHost", 1, "host">]>;

def PlacementAttr : EnumAttr<Reprise_Dialect, Placement, "placement"> {
  let assemblyFormat = "`<` $value `>`";
}

def StoredAs : Reprise_Enum<"StoredAs", "what a file holds in place of a value", [
  I32EnumCase<"kItself", 0, "itself">, I32EnumCase<"kPlusOne", 1, "plus_one">,
  I32EnumCase<"kNegatedExponential", 2, "negated_exponential">]>;

def InterleaveAttr : AttrDef<Reprise_Dialect, "Interleave"> {
  let mnemonic = "interleave";
  let summary = "an order in which a file has rows or columns";
  let description = [{
    From `first` on, the model has `groups` groups of `members` runs of `run` each, over and over.
    The file has every group's first run, then every group's second, and so on.
  }];
  let parameters = (ins "int32_t":$first, "int32_t":$run, "int32_t":$groups, "int32_t":$members);
  let assemblyFormat = "`<` struct(params) `>`";
}

def CodeLayout : Reprise_Enum<"CodeLayout", "how a quantised checkpoint holds codes", [
  I32EnumCase<"kE4m3", 0, "e4m3">, I32EnumCase<"kInt8", 1, "int8">,
  I32EnumCase<"kPackedRows", 2, "packed_rows">, I32EnumCase<"kGptq", 3, "gptq">,
  I32EnumCase<"kAwq", 4, "awq">, I32EnumCase<"kE2m1", 5, "e2m1">,
  I32EnumCase<"kNvfp4Blocks", 6, "nvfp4_blocks">]>;

def ZeroPoint : Reprise_Enum<"ZeroPoint", "the code that stands for 0", [
  I32EnumCase<"kMiddle", 0, "middle">, I32EnumCase<"kStored", 1, "stored">,
  I32EnumCase<"kStoredLessOne", 2, "stored_less_one">]>;

def QuantisationAttr : AttrDef<Reprise_Dialect, "Quantisation"> {
  let mnemonic = "quantisation";
  let summary = "how a matrix is made of codes and of the tensors beside them";
  let description = [{
    `<layout = e4m3, bits = 8, group_rows = 128, group_columns = 128, scales = "w.weight_scale_inv">`.
    A value is scale * (code - zero point), and each group of rows and columns has its own. The
    strings name tensors of the file. The program schema's Quantisation explains each field.
  }];
  let parameters = (ins "CodeLayout":$layout, "int32_t":$bits, "int32_t":$group_rows,
                        "int32_t":$group_columns,
                        DefaultValuedParameter<"ZeroPoint", "ZeroPoint::kMiddle">:$zero_point,
                        StringRefParameter<"", [{""}]>:$scales,
                        StringRefParameter<"", [{""}]>:$zeros,
                        StringRefParameter<"", [{""}]>:$group_indices,
                        StringRefParameter<"", [{""}]>:$tensor_scale,
                        DefaultValuedParameter<"bool", "false">:$shuffled,
                        DefaultValuedParameter<"bool", "false">:$divides);
  let assemblyFormat = "`<` struct(params) `>`";
}

def RecipeAttr : AttrDef<Reprise_Dialect, "Recipe"> {
  let mnemonic = "recipe";
  let summary = "how a tensor is recovered from a file that renamed or rearranged it";
  let description = [{
    `#reprise.recipe<source = "blk.0.ssm_a", rows = <first = 0, run = 1, groups = 2, members = 3>,
    stored_as = negated_exponential>`. `source` is the tensor's name in the file.
  }];
  let parameters = (ins StringRefParameter<"the name in the file">:$source,
                        OptionalParameter<"InterleaveAttr">:$rows,
                        OptionalParameter<"InterleaveAttr">:$columns,
                        DefaultValuedParameter<"StoredAs", "StoredAs::kItself">:$stored_as,
                        OptionalParameter<"QuantisationAttr">:$quantisation);
  let assemblyFormat = "`<` struct(params) `>`";
}
