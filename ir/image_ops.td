// A vision tower. Part of model_ops.td. Its step rows are the patches of one image, and its read
// rows the tokens that they are merged into.

def PatchesOp : Reprise_Op<"patches"> {
  let summary = "Cuts the image into squares, and normalises their colours";
  let description = [{
    A row has its patch by colour, frame, line and column; every frame is the same. The image was
    resized to between `least_pixels` and `most_pixels`.

        %x = reprise.patches {side = 16 : i32, frames = 2 : i32, means = array<f32: ...>, ...}
  }];
  let arguments = (ins Positive:$side, Positive:$frames, DenseF32ArrayAttr:$means,
                       DenseF32ArrayAttr:$deviations, Positive:$least_pixels, Positive:$most_pixels);
  let results = (outs Bf16StepRows:$y);
}

def AddPositionsOp : Reprise_Op<"add_positions"> {
  let summary = "Adds a square table of rows, stretched bilinearly over the image";
  let description = [{
        %sum = reprise.add_positions %x, %table {side = 48 : i32}
  }];
  let arguments = (ins F32StepRows:$x, VectorWeight:$table, Positive:$side);
  let results = (outs F32StepRows:$sum);
}

def LayerNormOp : Reprise_Op<"layer_norm", [RowWise]> {
  let summary = "With d = x − mean(x), y = d / sqrt(mean(d²) + epsilon) · weight + bias";
  let description = [{
        %y = reprise.layer_norm %x, %weight, %bias {epsilon = 1.0e-6 : f32}
  }];
  let arguments = (ins F32Rows:$x, VectorWeight:$weight, VectorWeight:$bias, F32Attr:$epsilon);
  let results = (outs Bf16Rows:$y);
}

def GeluOp : Reprise_Op<"gelu", [RowWise]> {
  let summary = "y = x · Φ(x), where Φ is approximated with tanh if `exact` is 0";
  let description = [{
        %y = reprise.gelu %x {exact = 0 : i32}
  }];
  let arguments = (ins Bf16Rows:$x, NonNegative:$exact);
  let results = (outs Bf16Rows:$y);
}

def PatchRopeOp : Reprise_Op<"patch_rope"> {
  let summary = "Rotates each query and key by its patch's row and column";
  let description = [{
    A row is all q, all k, all v. A head has four dimensions for each frequency.

        %y = reprise.patch_rope %qkv {frequencies = array<f32: 1.0, 0.01>}
  }];
  let arguments = (ins Bf16StepRows:$x, DenseF32ArrayAttr:$frequencies);
  let results = (outs Bf16StepRows:$y);
}

def PatchAttentionOp : Reprise_Op<"patch_attention"> {
  let summary = "Attention of each patch to all of the image's";
  let description = [{
        %y = reprise.patch_attention %qkv {head_size = 72 : i32}
  }];
  let arguments = (ins Bf16StepRows:$x, Positive:$head_size);
  let results = (outs Bf16StepRows:$y);
}

def MergePatchesOp : Reprise_Op<"merge_patches"> {
  let summary = "Joins each square of four patches into a token's row";
  let description = [{
        %tokens = reprise.merge_patches %x
  }];
  let arguments = (ins Bf16StepRows:$x);
  let results = (outs Bf16Rows:$y);
}
