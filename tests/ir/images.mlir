// RUN: reprise-opt %s --split-input-file --verify-diagnostics

reprise.model @m() {
  // expected-error @+1 {{y has 768 columns; expected 1536}}
  %0 = reprise.patches {side = 16 : i32, frames = 2 : i32, means = array<f32: 0.5, 0.5, 0.5>, deviations = array<f32: 0.5, 0.5, 0.5>, least_pixels = 1 : i32, most_pixels = 4096 : i32} : () -> !reprise.rows<step 768 x bf16>
  reprise.return
}

// -----

reprise.model @m() {
  // expected-error @+1 {{deviations must be positive}}
  %0 = reprise.patches {side = 16 : i32, frames = 1 : i32, means = array<f32: 0.5, 0.5, 0.5>, deviations = array<f32: 0.5, 0.0, 0.5>, least_pixels = 1 : i32, most_pixels = 4096 : i32} : () -> !reprise.rows<step 768 x bf16>
  reprise.return
}

// -----

!x = !reprise.rows<step 216 x bf16>
reprise.model @m(%x: !x) {
  // expected-error @+1 {{multiple of 192}}
  %0 = reprise.patch_attention %x {head_size = 64 : i32} : (!x) -> !reprise.rows<step 72 x bf16>
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x bf16>
reprise.model @m(%x: !x) {
  // expected-error @+1 {{y must be read rows}}
  %0 = reprise.merge_patches %x : (!x) -> !reprise.rows<step 32 x bf16>
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x f32>
reprise.model @m(%x: !x) {
  // expected-error @+1 {{x has 8 columns; expected 2}}
  %0 = reprise.add_constant %x {values = array<f32: 0.5, 1.0>} : (!x) -> !x
  reprise.return
}
