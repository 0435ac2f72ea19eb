// RUN: reprise-opt %s --split-input-file --verify-diagnostics

reprise.model @m(%tokens: !reprise.tokens, %w: !reprise.weight<matrix 128 x 128 bf16>) {
  // expected-error @+1 {{y has 64 columns; expected 128}}
  %0 = reprise.embed %tokens, %w : (!reprise.tokens, !reprise.weight<matrix 128 x 128 bf16>) -> (!reprise.rows<step 64 x f32>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>) {
  // expected-error @+1 {{ends at column 129 of 128}}
  %0 = reprise.columns %h {first = 65 : i32} : (!reprise.rows<step 128 x bf16>) -> (!reprise.rows<step 64 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>) {
  // expected-error @+1 {{y is}}
  %0 = reprise.select %h : (!reprise.rows<step 128 x bf16>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%x: !reprise.rows<step 128 x f32>, %n: !reprise.rows<step 64 x bf16>) {
  // expected-error @+1 {{the addend has 64 columns; expected 128}}
  %0 = reprise.add %x, %n : (!reprise.rows<step 128 x f32>, !reprise.rows<step 64 x bf16>) -> (!reprise.rows<step 128 x f32>)
  reprise.return
}

// -----

reprise.model @m(%x: !reprise.rows<step 128 x f32>, %r: !reprise.rows<read 128 x bf16>) {
  // expected-error @+1 {{mixes step rows and read rows}}
  %0 = reprise.add %x, %r : (!reprise.rows<step 128 x f32>, !reprise.rows<read 128 x bf16>) -> (!reprise.rows<step 128 x f32>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{must be f32 rows}}
  %0 = reprise.rms_norm %h, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!reprise.rows<step 128 x bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%x: !reprise.rows<step 128 x f32>, %scalar: !reprise.weight<vector 1 x 1 f32>) {
  // expected-error @+1 {{the weight is 1 x 1; expected 128 x 1}}
  %0 = reprise.rms_norm %x, %scalar {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!reprise.rows<step 128 x f32>, !reprise.weight<vector 1 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%x: !reprise.rows<step 128 x f32>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{epsilon must be positive and finite}}
  %0 = reprise.rms_norm %x, %gain {epsilon = 0.0 : f32, offset = 0.0 : f32} : (!reprise.rows<step 128 x f32>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%x: !reprise.rows<step 128 x f32>, %h: !reprise.rows<step 128 x bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{the sum has 64 columns; expected 128}}
  %0, %1 = reprise.add_norm %x, %h, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!reprise.rows<step 128 x f32>, !reprise.rows<step 128 x bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>, !reprise.rows<step 64 x f32>)
  reprise.return
}

// -----

reprise.model @m(%n: !reprise.rows<step 64 x bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{x has 64 columns; expected a multiple of 128}}
  %0 = reprise.head_norm %n, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!reprise.rows<step 64 x bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 64 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %n: !reprise.rows<step 64 x bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{the gate has 64 columns; expected 128}}
  %0 = reprise.gated_norm %h, %n, %gain {epsilon = 0.5 : f32} : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 64 x bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>) {
  // expected-error @+1 {{y has 64 columns; expected 128}}
  %0 = reprise.silu_gate %h, %h : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 128 x bf16>) -> (!reprise.rows<step 64 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %n: !reprise.rows<step 64 x bf16>) {
  // expected-error @+1 {{the gate has 64 columns; expected 128}}
  %0 = reprise.sigmoid_gate %h, %n : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 64 x bf16>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%n: !reprise.rows<step 64 x bf16>, %w: !reprise.weight<matrix 128 x 128 bf16>) {
  // expected-error @+1 {{x has 64 columns; expected 128}}
  %0 = reprise.linear %n, %w : (!reprise.rows<step 64 x bf16>, !reprise.weight<matrix 128 x 128 bf16>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %w: !reprise.weight<matrix 128 x 128 bf16>, %scalar: !reprise.weight<vector 1 x 1 f32>) {
  // expected-error @+1 {{the bias is 1 x 1; expected 128 x 1}}
  %0 = reprise.linear %h, %w, %scalar : (!reprise.rows<step 128 x bf16>, !reprise.weight<matrix 128 x 128 bf16>, !reprise.weight<vector 1 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %gated: !reprise.weight<gated 256 x 128 bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{a gated matrix takes no bias}}
  %0 = reprise.linear %h, %gated, %gain : (!reprise.rows<step 128 x bf16>, !reprise.weight<gated 256 x 128 bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %gated: !reprise.weight<gated 256 x 128 bf16>) {
  // expected-error @+1 {{a gated matrix gives bf16}}
  %0 = reprise.linear %h, %gated : (!reprise.rows<step 128 x bf16>, !reprise.weight<gated 256 x 128 bf16>) -> (!reprise.rows<step 128 x f32>)
  reprise.return
}

// -----

reprise.model @m(%qkv: !reprise.rows<step 384 x bf16>, %gain: !reprise.weight<vector 128 x 1 f32>, %history: !reprise.conv_history<key_heads = 1, value_heads = 1>) {
  // expected-error @+1 {{the weight is 128 x 1; expected 384 x 4}}
  %0, %1 = reprise.gdn_conv %qkv, %gain, %history : (!reprise.rows<step 384 x bf16>, !reprise.weight<vector 128 x 1 f32>, !reprise.conv_history<key_heads = 1, value_heads = 1>) -> (!reprise.rows<step 384 x bf16>, !reprise.conv_history<key_heads = 1, value_heads = 1>)
  reprise.return
}

// -----

reprise.model @m(%qkv: !reprise.rows<step 384 x bf16>, %n: !reprise.rows<step 64 x bf16>, %one: !reprise.rows<step 1 x bf16>, %scalar: !reprise.weight<vector 1 x 1 f32>, %state: !reprise.scan_state<key_heads = 1, value_heads = 1>) {
  // expected-error @+1 {{a has 64 columns; expected 1}}
  %0, %1 = reprise.gdn_scan %qkv, %n, %one, %scalar, %scalar, %state : (!reprise.rows<step 384 x bf16>, !reprise.rows<step 64 x bf16>, !reprise.rows<step 1 x bf16>, !reprise.weight<vector 1 x 1 f32>, !reprise.weight<vector 1 x 1 f32>, !reprise.scan_state<key_heads = 1, value_heads = 1>) -> (!reprise.rows<step 128 x bf16>, !reprise.scan_state<key_heads = 1, value_heads = 1>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>) {
  // expected-error @+1 {{has 0 frequencies; expected 1 to 64}}
  %0 = reprise.rope %h {frequencies = array<f32>, head_size = 128 : i32, scale = 1.0 : f32} : (!reprise.rows<step 128 x bf16>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>) {
  // expected-error @+1 {{frequencies must be finite}}
  %0 = reprise.rope %h {frequencies = array<f32: 0x7F800000>, head_size = 128 : i32, scale = 1.0 : f32} : (!reprise.rows<step 128 x bf16>) -> (!reprise.rows<step 128 x bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %n: !reprise.rows<step 64 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  // expected-error @+1 {{v has 64 columns; expected 128}}
  %0 = reprise.kv_append %h, %n, %kv : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 64 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) -> (!reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  // expected-error @+1 {{the new state is}}
  %0 = reprise.kv_append %h, %h, %kv : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) -> (!reprise.kv<heads = 2, head_size = 64, k = bf16, v = bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>, %gain: !reprise.weight<vector 128 x 1 f32>) {
  // expected-error @+1 {{needs both norms or neither}}
  %0, %1 = reprise.rope_append %h, %h, %h, %kv, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32, frequencies = array<f32: 1.0>, scale = 1.0 : f32} : (!reprise.rows<step 128 x bf16>, !reprise.rows<step 128 x bf16>, !reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>, !reprise.weight<vector 128 x 1 f32>) -> (!reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>)
  reprise.return
}

// -----

reprise.model @m(%n: !reprise.rows<step 64 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  // expected-error @+1 {{q has 64 columns; expected a multiple of 128}}
  %0, %1 = reprise.attention %n, %kv {scale = 1.0 : f32} : (!reprise.rows<step 64 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) -> (!reprise.rows<step 64 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>)
  reprise.return
}

// -----

reprise.model @m(%r: !reprise.rows<read 128 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  // expected-error @+1 {{must be bf16 step rows}}
  %0, %1 = reprise.attention %r, %kv {scale = 1.0 : f32} : (!reprise.rows<read 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) -> (!reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>)
  reprise.return
}

// -----

reprise.model @m(%h: !reprise.rows<step 128 x bf16>, %kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  // expected-error @+1 {{scale must be positive and finite}}
  %0, %1 = reprise.attention %h, %kv {scale = -1.0 : f32} : (!reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) -> (!reprise.rows<step 128 x bf16>, !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>)
  reprise.return
}

// -----

// expected-error @+1 {{a size is 0}}
!wrong = !reprise.rows<step 0 x f32>

// -----

// expected-error @+1 {{it needs two equal halves}}
!wrong = !reprise.weight<gated 3 x 8 bf16>

// -----

// expected-error @+1 {{3 value heads are no multiple of 2 key heads}}
!wrong = !reprise.scan_state<key_heads = 2, value_heads = 3>

// -----

// expected-error @+1 {{a state is used 0 times}}
reprise.model @m(%kv: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>) {
  reprise.return
}

// -----

!kv = !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>
// expected-error @+1 {{a state is used 2 times}}
reprise.model @m(%kv: !kv) {
  reprise.return %kv, %kv : !kv, !kv
}

// -----

reprise.model @m() {
  // expected-error @+1 {{needs a dimension of rows}}
  %0 = reprise.tensor "s" : tensor<f32>
  reprise.return
}

// -----

reprise.model @m() {
  // expected-error @+1 {{random must be a finite range}}
  %0 = reprise.tensor "r" {random = array<f32: 1.0, 0.0>} : tensor<8x8xbf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{may change only the number of rows}}
  %0 = reprise.take_rows %t {first = 0 : i32, run = 2 : i32, stride = 4 : i32} : (tensor<8x8xbf16>) -> tensor<4x4xbf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{3 rows are no whole runs of 2}}
  %0 = reprise.take_rows %t {first = 0 : i32, run = 2 : i32, stride = 4 : i32} : (tensor<8x8xbf16>) -> tensor<3x8xbf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{runs of 2 overlap at stride 1}}
  %0 = reprise.take_rows %t {first = 0 : i32, run = 2 : i32, stride = 1 : i32} : (tensor<8x8xbf16>) -> tensor<4x8xbf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{ends at row 9 of 8}}
  %0 = reprise.take_rows %t {first = 3 : i32, run = 2 : i32, stride = 4 : i32} : (tensor<8x8xbf16>) -> tensor<4x8xbf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{a part has 8 columns; expected 16}}
  %0 = reprise.weight %t : (tensor<8x8xbf16>) -> !reprise.weight<matrix 8 x 16 bf16>
  reprise.return
}

// -----

reprise.model @m() {
  %t = reprise.tensor "t" : tensor<8x8xbf16>
  // expected-error @+1 {{the parts have 8 rows; expected 9}}
  %0 = reprise.weight %t : (tensor<8x8xbf16>) -> !reprise.weight<matrix 9 x 8 bf16>
  reprise.return
}

// -----

// expected-error @+1 {{keys and values cannot be f32}}
reprise.model @m(%kv: !reprise.kv<heads = 1, head_size = 128, k = int8, v = f32>) {
}

// -----

// expected-error @+1 {{only keys and values can be int8}}
reprise.model @m(%x: !reprise.rows<step 128 x int8>) {
}

// -----

// expected-error @+1 {{only matrices can be q4_k}}
reprise.model @m(%x: !reprise.rows<step 256 x q4_k>) {
}

// -----

// expected-error @+1 {{only matrices can be q8_0}}
reprise.model @m(%x: !reprise.weight<vector 4 x 32 q8_0>) {
}

// -----

// expected-error @+1 {{only matrices can be q4_0}}
reprise.model @m(%x: !reprise.kv<heads = 1, head_size = 128, k = int8, v = q4_0>) {
}

// -----

// expected-error @+1 {{a matrix has 288 columns; q6_k needs a multiple of 256}}
reprise.model @m(%x: !reprise.weight<gated 16 x 288 q8_0, q6_k>) {
}

// -----

// expected-error @+1 {{only a gated matrix whose halves differ has a second encoding}}
reprise.model @m(%x: !reprise.weight<matrix 16 x 32 q8_0, q4_0>) {
}

// -----

reprise.model @m() {
  // expected-error @+1 {{packed must name a packed encoding}}
  %t = reprise.tensor "t" {packed = "int8"} : tensor<8x32xf32>
  reprise.return
}
