// RUN: reprise-opt %s --split-input-file --verify-diagnostics
// RUN: reprise compile %shapes/small-sparse --random-weights --emit drop-unread-rows | reprise-opt --mlir-print-local-scope | FileCheck %s

// The streams' down product gives their gates too, the indexer's projections join those of
// attention, and that takes its output gate.
// CHECK: reprise.ngram_embed {{.*}} !reprise.weight<table 4062 x 32 bf16>
// CHECK: reprise.ngram_conv {{.*}} !reprise.ngram_history<window = 9>
// CHECK: reprise.linear {{.*}} -> !reprise.rows<step 36 x f32>
// CHECK: reprise.linear {{.*}} -> !reprise.rows<step 928 x bf16>
// CHECK: reprise.pick_blocks {{.*}} -> (!reprise.rows<step 512 x f32>
// CHECK: reprise.rope_append
// CHECK: reprise.sparse_attention {{.*}} !reprise.rows<step 512 x f32>, !reprise.rows<step 256 x bf16>) ->

!x = !reprise.rows<step 32 x bf16>
!index = !reprise.block_index<head_size = 32, block = 4, delay = 0>
reprise.model @m(%x: !x, %index: !index) {
  // expected-error @+1 {{needs keys that were pooled for the blocks of its index}}
  %0 = reprise.index_append %x, %index : (!x, !index) -> !index
  reprise.return %0 : !index
}

// -----

!x = !reprise.rows<step 64 x bf16>
!picked = !reprise.rows<step 2 x f32>
!kv = !reprise.kv<heads = 1, head_size = 64, k = bf16, v = bf16>
!index = !reprise.block_index<head_size = 32, block = 4, delay = 0>
reprise.model @m(%q: !x, %kv: !kv, %index: !index) {
  %picked, %same = reprise.pick_blocks %q, %index : (!x, !index) -> (!picked, !index)
  // expected-error @+1 {{needs blocks that were picked from an index of its own block and delay}}
  %0:2 = reprise.sparse_attention %q, %kv, %picked {block = 4 : i32, delay = 1 : i32, scale = 1.0 : f32} : (!x, !kv, !picked) -> (!x, !kv)
  reprise.return %0#1, %same : !kv, !index
}

// -----

!x = !reprise.rows<step 24 x bf16>
!weight = !reprise.weight<vector 32 x 1 f32>
reprise.model @m(%x: !x, %weight: !weight) {
  // expected-error @+1 {{x has 24 columns; expected 32}}
  %0 = reprise.stream_norm %x, %weight {epsilon = 1.0 : f32, offset = 1.0 : f32, streams = 4 : i32} : (!x, !weight) -> !reprise.rows<step 32 x bf16>
  reprise.return
}

// -----

!x = !reprise.rows<step 16 x bf16>
!wide = !reprise.rows<step 16 x f32>
!taps = !reprise.weight<vector 16 x 4 f32>
!history = !reprise.ngram_history<window = 8>
reprise.model @m(%x: !x, %taps: !taps, %wide: !wide, %history: !history) {
  // expected-error @+1 {{4 taps cannot be spread over a window of 8}}
  %0:2 = reprise.ngram_conv %x, %taps, %wide, %wide, %history : (!x, !taps, !wide, !wide, !history) -> (!wide, !history)
  reprise.return %0#1 : !history
}
