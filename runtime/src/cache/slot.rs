//! Which of a node's arrays an address names.

use sheaf_compiler::plan::Node;

use super::record::Address;

#[derive(Clone, Copy, Debug)]
pub enum Slot {
    /// Of a query: its blocks and folds, as JSON.
    Outline,
    /// In this fold.
    State(usize),
    /// Of a column, at a block's lasting place.
    Block { fold: usize, place: (usize, usize) },
}

impl Slot {
    /// `None` if the node is not to be cached.
    pub fn of(self, node: &Node) -> Option<Address> {
        let numbers = match self {
            Slot::Outline => [0; 3],
            Slot::State(fold) => [fold, 0, 0],
            Slot::Block { fold, place } => [fold, place.0, place.1],
        };
        let slot = numbers.iter().fold(0, |slot, number| slot << 40 | *number as u128);
        Some(Address { key: node.key?, slot })
    }
}
