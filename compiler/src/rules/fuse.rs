//! Runs the variants of one operator as one batch, so that a row is loaded once for all.
//!
//! ```text
//! fit[alpha = 1], fit[alpha = 2]      becomes      fit[alpha = 1, 2]
//! ```
//!
//! A variant's arithmetic must not depend on the batch's width: an operator promises that when it
//! says that it fuses.

use super::Optimized;

pub(super) fn apply(draft: &mut Optimized) {
    super::fuse_filters::apply(draft);
    for id in draft.live() {
        draft.graph[id].is_fused = draft.graph[id].properties().fuses;
    }
}
