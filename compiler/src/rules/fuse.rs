//! Runs the variants of one operator as one batch, so that a row is loaded once for all.
//!
//! ```text
//! fit[alpha = 1], fit[alpha = 2]      becomes      fit[alpha = 1, 2]
//! ```
//!
//! A variant's arithmetic must not depend on the batch's width: an operator promises that when it
//! says that it fuses.

use super::Rooted;

pub(super) fn apply(rooted: &mut Rooted) {
    super::fuse_filters::apply(rooted);
    for id in rooted.live() {
        rooted.graph[id].is_fused = rooted.graph[id].properties().fuses;
    }
}
