// RUN: reprise-opt %s -split-input-file -verify-diagnostics | FileCheck %s

// CHECK: reprise.draft %{{.*}} after [3] count 3 by mtp
// CHECK: reprise.accept %{{.*}} [4, 5]
// CHECK: reprise.roll_back %{{.*}} checkpoints [3, 5]
reprise.plan @sound {
  %0 = reprise.start
  %1 = reprise.extend %0 tokens [1, 2]
  %2 = reprise.draft %1 after [3] count 3 by mtp
  %3 = reprise.verify %2
  %4 = reprise.accept %3 [4, 5]
  %5 = reprise.roll_back %4 checkpoints [3, 5]
}

// -----

reprise.plan @a_rejected_draft_is_kept {
  %0 = reprise.start
  %1 = reprise.draft %0 after [3] count 3 by lookup
  %2 = reprise.verify %1
  %3 = reprise.accept %2 [4]
  // expected-error @+1 {{keeps a checkpoint of 3 tokens; the step's accepted lengths are 1 to 2}}
  %4 = reprise.roll_back %3 checkpoints [3]
}

// -----

reprise.plan @a_checkpoint_has_no_known_length {
  %0 = reprise.start
  %1 = reprise.extend %0 hole "text"
  %2 = reprise.draft %1 after [3] count 3 by lookup
  %3 = reprise.verify %2
  %4 = reprise.accept %3 [4]
  // expected-error @+1 {{keeps a checkpoint after text or a hole}}
  %5 = reprise.roll_back %4 checkpoints [2]
}

// -----

reprise.plan @more_stay_than_were_drafted {
  %0 = reprise.start
  %1 = reprise.draft %0 after [3] count 1 by lookup
  %2 = reprise.verify %1
  // expected-error @+1 {{keeps 2 of 1 drafts}}
  %3 = reprise.accept %2 [4, 5]
}

// -----

reprise.plan @drafts_are_verified_twice {
  %0 = reprise.start
  %1 = reprise.draft %0 after [3] count 1 by lookup
  // expected-note @+1 {{first used here}}
  %2 = reprise.verify %1
  // expected-error @+1 {{uses a live sequence a second time}}
  %3 = reprise.verify %1
}

// -----

reprise.plan @drafts_are_forked {
  %0 = reprise.start
  %1 = reprise.draft %0 after [3] count 1 by lookup
  // expected-note @+1 {{prior use here}}
  %2 = reprise.verify %1
  // expected-error @+1 {{expects different type than prior uses}}
  %3, %4 = reprise.checkpoint %2
}

// -----

!narrow = !reprise.rows<step 8 x bf16>
reprise.model @join(%x: !narrow) {
  // expected-error @+1 {{y has 8 columns; expected 16}}
  %y = reprise.join %x, %x : (!narrow, !narrow) -> !narrow
  reprise.return
}

// -----

!history = !reprise.hidden_history
reprise.model @previous(%x: !reprise.rows<step 8 x bf16>, %history: !history) {
  // expected-error @+1 {{x has 8 columns; expected 16}}
  %y, %same = reprise.previous_hidden %history, %x
      : (!history, !reprise.rows<step 8 x bf16>) -> (!reprise.rows<step 16 x f32>, !history)
  reprise.return %same : !history
}

// -----

// expected-error @+1 {{can have one drafter}}
reprise.model @two_drafters() {
  reprise.model @first() { reprise.return }
  reprise.model @second() { reprise.return }
  reprise.return
}
