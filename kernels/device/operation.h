#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "kernels/attention/attention.h"
#include "kernels/draft/draft.h"
#include "kernels/embed/embed.h"
#include "kernels/gated_norm/gated_norm.h"
#include "kernels/gdn_conv/gdn_conv.h"
#include "kernels/gdn_scan/gdn_scan.h"
#include "kernels/hidden_rows/hidden_rows.h"
#include "kernels/linear/linear.h"
#include "kernels/norm/norm.h"
#include "kernels/readout/readout.h"
#include "kernels/rope_append/rope_append.h"
#include "kernels/row_copy/row_copy.h"
#include "kernels/stream_pages/stream_pages.h"

namespace reprise {

/// Unless its contract says otherwise, an operation's rows, vectors and blocks are aligned to 16
/// bytes, its outputs do not overlap its inputs, and it takes zero rows.
using Operation =
    std::variant<AttentionArgs, EmbedArgs, GatedNormArgs, GatherArgs, GdnConvArgs, GdnScanArgs,
                 LinearArgs, NextSliceArgs, NormArgs, ReadoutArgs, RopeAppendArgs, SpliceArgs,
                 StreamPagesArgs, AcceptArgs, CountDraftsArgs, JoinArgs, KeepHiddenArgs,
                 PreviousHiddenArgs, ProposeArgs>;

inline constexpr std::array<std::string_view, std::variant_size_v<Operation>> kOperationNames = {
    "attention",    "embed", "gated_norm",  "gather",          "gdn_conv", "gdn_scan",     "linear",
    "next_slice",   "norm",  "readout",     "rope_append",     "splice",   "stream_pages", "accept",
    "count_drafts", "join",  "keep_hidden", "previous_hidden", "propose"};

}  // namespace reprise
