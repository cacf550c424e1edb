//! Lets one fit serve all smaller ones.
//!
//! ```text
//! fit[rounds = 50], fit[rounds = 200]      becomes      fit[rounds = 200], cut at 50 and at 200
//! ```
//!
//! It must only join variants that differ in nothing but the settings that their operator says
//! nest. A family is never split between bundles.

use super::Rooted;

pub(super) fn apply(rooted: &mut Rooted) {
    for id in rooted.live() {
        let member = &mut rooted.graph[id];
        let Some(origin) = member.origin.as_ref().filter(|o| !o.properties.nests.is_empty()) else {
            continue;
        };
        let mut others = origin.op.settings.clone();
        if let Some(settings) = others.as_object_mut() {
            settings.retain(|name, _| !origin.properties.nests.contains(&name.as_str()));
        }
        member.family = Some(blake3::hash(others.to_string().as_bytes()));
    }
}
