// The dialect and its types.

#ifndef REPRISE_IR_TYPES_TD
#define REPRISE_IR_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

def Reprise_Dialect : Dialect {
  let name = "reprise";
  let cppNamespace = "::reprise::ir";
  let summary = "Language models whose logits depend on the tokens alone";
  let description = [{
    The model level describes one step over a ragged batch of token rows. Which rows belong to
    which sequence is the step table's business, so no type counts rows, and one program serves
    prefill, decode and any mixture of them.

    The plan level describes sequences that share prefixes, with every fork, hand-off and splice
    explicit, so that a verifier can reject reuse that would change a result.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = "void add_plan_operations();";
}

class Reprise_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::reprise::ir";
}

def RowSet : Reprise_Enum<"RowSet", "which rows a value has", [
  I32EnumCase<"kStep", 0, "step">, I32EnumCase<"kRead", 1, "read">]>;

def DrafterAttr : I32EnumAttr<"Drafter", "where drafts come from", [
  I32EnumAttrCase<"kMtp", 0, "mtp">, I32EnumAttrCase<"kLookup", 1, "lookup">]> {
  let cppNamespace = "::reprise::ir";
}

class Reprise_Type<string name, string typeMnemonic, list<Trait> traits = []>
    : TypeDef<Reprise_Dialect, name, traits> {
  let mnemonic = typeMnemonic;
}

include "ir/weight_types.td"

def Tokens : Reprise_Type<"Tokens", "tokens"> {
  let summary = "the step's tokens";
}

def Rows : Reprise_Type<"Rows", "rows"> {
  let summary = "rows of activations";
  let description = [{
    `!reprise.rows<step 4096 x f32>` has one row for each token of the step;
    `!reprise.rows<read 4096 x bf16>` one for each token whose logits are read.
  }];
  let parameters = (ins "RowSet":$set, "int64_t":$width, "Encoding":$encoding);
  let assemblyFormat = "`<` $set $width `x` $encoding `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool isRead() const { return getSet() == ::reprise::ir::RowSet::kRead; }
    int64_t getElementBytes() const { return getEncoding() == ::reprise::ir::Encoding::kF32 ? 4 : 2; }
    RowsType with(RowSet set) const { return get(getContext(), set, getWidth(), getEncoding()); }
    RowsType with(Encoding to) const { return get(getContext(), getSet(), getWidth(), to); }
    RowsType withWidth(int64_t to) const { return get(getContext(), getSet(), to, getEncoding()); }
  }];
}

// State is what sequences keep between steps, in one layer. Each value is used exactly once.
// The parameters of its type become attributes of the operations that use it.

def IsState : NativeTypeTrait<"IsState"> { let cppNamespace = "::reprise::ir"; }

class Reprise_State<string name, string typeMnemonic> : Reprise_Type<name, typeMnemonic, [IsState]>;

class Reprise_GdnState<string name, string typeMnemonic> : Reprise_State<name, typeMnemonic> {
  let parameters = (ins "int64_t":$key_heads, "int64_t":$value_heads);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def ConvHistory : Reprise_GdnState<"ConvHistory", "conv_history"> {
  let summary = "a conv history";
  let description = "Each sequence's last inputs to the conv.";
}

def ScanState : Reprise_GdnState<"ScanState", "scan_state"> {
  let summary = "a scan state";
  let description = "Each sequence's folded state and the rows of its open chunk.";
}

def Kv : Reprise_State<"Kv", "kv"> {
  let summary = "keys and values";
  let description = [{
    `!reprise.kv<heads = 4, head_size = 256, k = int8, v = q4_0_rot>`. Each may have any encoding
    but `f32`. A `_rot` encoding stores a head's Walsh-Hadamard transform; `attention` gives the
    result for the heads themselves.
  }];
  let parameters = (ins "int64_t":$heads, "int64_t":$head_size, "Encoding":$k, "Encoding":$v);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def HiddenHistory : Reprise_State<"HiddenHistory", "hidden_history"> {
  let summary = "a hidden history";
  let description = "Each sequence's last final hidden rows, which a drafter starts from.";
}

class Reprise_SizedState<string name, string typeMnemonic, dag sizes>
    : Reprise_State<name, typeMnemonic> {
  let parameters = sizes;
  let assemblyFormat = "`<` struct(params) `>`";
}

def OpenBlock : Reprise_SizedState<"OpenBlock", "open_block",
                                   (ins "int64_t":$block, "int64_t":$delay)> {
  let summary = "an open key block";
  let description = "Each sequence's last keys of an indexer, before they are pooled.";
}

def BlockIndex : Reprise_SizedState<"BlockIndex", "block_index",
                                    (ins "int64_t":$head_size, "int64_t":$block, "int64_t":$delay)> {
  let summary = "an index of key blocks";
  let description = "The pooled key of each full key block.";
  let genVerifyDecl = 1;
}

def TokenHistory : Reprise_SizedState<"TokenHistory", "token_history", (ins "int64_t":$length)> {
  let summary = "a token history";
  let description = "Each sequence's last tokens, for n-grams of up to `length`.";
}

def NgramHistory : Reprise_SizedState<"NgramHistory", "ngram_history", (ins "int64_t":$window)> {
  let summary = "an n-gram history";
  let description = "Each sequence's last `window` inputs to the conv of its n-gram embeddings.";
}

// The plan level.

class Reprise_Unit<string name, string typeMnemonic, string text>
    : Reprise_Type<name, typeMnemonic> {
  let summary = text;
}

def Live : Reprise_Unit<"Live", "live", "a sequence that can be continued, once">;
def Frozen : Reprise_Unit<"Frozen", "frozen", "a checkpoint, which any number may resume">;
def Handoff : Reprise_Unit<"Handoff", "handoff", "the recurrent part of a checkpoint">;

// A sequence that holds drafts can only take the next step of speculation.
def Drafted : Reprise_Unit<"Drafted", "drafted", "a sequence with drafts">;
def Verified : Reprise_Unit<"Verified", "verified", "a sequence that has read its drafts">;
def Judged : Reprise_Unit<"Judged", "judged", "a sequence that knows which drafts stay">;

def Pages : Reprise_Type<"Pages", "pages"> {
  let summary = "the keys and values of a checkpoint";
  let parameters = (ins StringRefParameter<"the KV format">:$format);
  let assemblyFormat = "`<` $format `>`";
}

def Positive : ConfinedAttr<I32Attr, [IntPositive]>;
def NonNegative : ConfinedAttr<I32Attr, [IntNonNegative]>;

class Where<TypeDef base, string summary, list<string> conditions> : ConfinedType<
    base, !foreach(c, conditions, CPred<"::llvm::cast<" # base.cppType # ">($_self)." # c>),
    summary, base.cppType>;

defvar IsBf16 = "getEncoding() == ::reprise::ir::Encoding::kBf16";
defvar IsF32 = "getEncoding() == ::reprise::ir::Encoding::kF32";
defvar IsStep = "getSet() == ::reprise::ir::RowSet::kStep";

def Bf16Rows : Where<Rows, "bf16 rows", [IsBf16]>;
def F32Rows : Where<Rows, "f32 rows", [IsF32]>;
def StepRows : Where<Rows, "step rows", [IsStep]>;
def Bf16StepRows : Where<Rows, "bf16 step rows", [IsStep, IsBf16]>;
def F32StepRows : Where<Rows, "f32 step rows", [IsStep, IsF32]>;
def VectorWeight : Where<Weight, "a vector", ["getKind() == ::reprise::ir::WeightKind::kVector"]>;
def PlainMatrix : Where<Weight, "an ungated matrix", ["getKind() == ::reprise::ir::WeightKind::kMatrix"]>;
def AnyMatrix : Where<Weight, "a matrix", ["getKind() != ::reprise::ir::WeightKind::kVector",
                                           "getKind() != ::reprise::ir::WeightKind::kTable"]>;
def TableWeight : Where<Weight, "a table", ["getKind() == ::reprise::ir::WeightKind::kTable"]>;

#endif  // REPRISE_IR_TYPES_TD
