//! Parallel branch and bound, for trees of any branching.
//!
//! Open nodes lie in blocks, each a depth-first stack. A task takes a block and alternates between a
//! map, which expands its nodes some levels down, and a reduce, which merges what it found into the
//! shared best and prunes by that. It then seeds new blocks with its shallowest nodes if few blocks
//! are waiting, so other threads search while the top of the tree is still being laid out. Memory is
//! depth times branching for each block, and the blocks are a few for each thread.
//!
//! The answer is the first of the best solutions in depth-first order, however the threads ran: a
//! block knows its place in that order, and a tie prunes only what comes later.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The work of one map, in [`Tree::expand`]'s units.
const MAP_WORK: usize = 1 << 16;
const WAITING_PER_THREAD: usize = 4;

/// A problem in which greater values are better.
///
/// A node's solutions and children, and their order, must depend on its path alone. What
/// [`Found::admits`] refuses may be left out.
pub trait Tree: Sync {
    type Node: Copy + Send;
    type Value: Copy + PartialOrd + Send + Sync;
    /// What a thread works out on its way down a path.
    type Scratch: Default;

    /// Steps down to the last node of `path`. `scratch` has been down to its parent.
    fn enter(&self, _scratch: &mut Self::Scratch, _path: &[Self::Node]) {}

    /// Reports the solutions and then the children of the node just entered, the likeliest first.
    /// Gives the work done, in about nanoseconds.
    fn expand(&self, scratch: &mut Self::Scratch, found: &mut Found<Self>) -> usize;
}

/// Nothing under a node is worth more than its bound.
#[derive(Clone, Copy)]
struct Open<N, V> {
    node: N,
    bound: V,
    /// Its parent's index in the block's path, and one.
    depth: usize,
}

/// A block, as a tree sees it while one node is expanded.
pub struct Found<T: Tree + ?Sized> {
    /// Where the block lies in depth-first order, compared like a word.
    place: Vec<usize>,
    path: Vec<T::Node>,
    /// The last is the next.
    open: Vec<Open<T::Node, T::Value>>,
    /// The bound of the node that is being expanded.
    bound: T::Value,
    bar: T::Value,
    /// The bar was set by a later block.
    wins_ties: bool,
    /// A solution worth `bar` that the other blocks have not yet been told of.
    solution: Option<Vec<T::Node>>,
}

impl<T: Tree + ?Sized> Found<T> {
    /// From the root to the node that is being expanded.
    pub fn path(&self) -> &[T::Node] {
        &self.path
    }

    /// Whether a solution of this value would be the best so far.
    #[inline(always)]
    pub fn admits(&self, value: T::Value) -> bool {
        value > self.bar || (self.wins_ties && value == self.bar)
    }

    /// A solution: the path, and then `last`.
    #[inline]
    pub fn offer(&mut self, value: T::Value, last: &[T::Node]) {
        let value = self.capped(value);
        if self.admits(value) {
            (self.bar, self.wins_ties) = (value, false);
            self.solution = Some([&self.path, last].concat());
        }
    }

    #[inline]
    pub fn branch(&mut self, bound: T::Value, node: T::Node) {
        let bound = self.capped(bound);
        if self.admits(bound) {
            self.open.push(Open { node, bound, depth: self.path.len() });
        }
    }

    /// Rounding may put a value a little above an ancestor's bound. Whether it was found would then
    /// depend on when that ancestor was pruned.
    #[inline(always)]
    fn capped(&self, value: T::Value) -> T::Value {
        if value > self.bound { self.bound } else { value }
    }
}

pub struct Best<N, V> {
    pub value: V,
    /// None if nothing beat the value that the search was given.
    pub path: Option<Vec<N>>,
    /// If time ran out before `value` was proved: the most that any solution can be worth.
    pub unproved: Option<V>,
}

/// Finds the best solution that is worth more than `known`. None is worth more than `bound`.
pub fn search<T: Tree>(
    tree: &T,
    root: T::Node,
    (known, bound): (T::Value, T::Value),
    deadline: Option<Instant>,
) -> Best<T::Node, T::Value> {
    let best = Mutex::new((Best { value: known, path: None, unproved: None }, Vec::new()));
    let search = Search { tree, deadline, best, waiting: AtomicUsize::new(0) };
    let open = vec![Open { node: root, bound, depth: 0 }];
    let (place, path) = (Vec::new(), Vec::new());
    let block = Found { place, path, open, bound, bar: known, wins_ties: false, solution: None };
    rayon::scope(|scope| search.run(block, scope));
    let (mut best, _) = search.best.into_inner().unwrap_or_else(PoisonError::into_inner);
    best.unproved = best.unproved.filter(|bound| *bound >= best.value);
    best
}

/// The best solution so far, and the place of the block that found it.
type Placed<T> = (Best<<T as Tree>::Node, <T as Tree>::Value>, Vec<usize>);

struct Search<'a, T: Tree> {
    tree: &'a T,
    deadline: Option<Instant>,
    best: Mutex<Placed<T>>,
    /// Blocks that no thread has taken yet.
    waiting: AtomicUsize,
}

impl<'a, T: Tree> Search<'a, T> {
    fn run<'s>(&'s self, mut block: Found<T>, scope: &rayon::Scope<'s>) {
        let most_waiting = (rayon::current_num_threads() - 1) * WAITING_PER_THREAD;
        let (mut scratch, mut entered, mut seeded) = (T::Scratch::default(), false, 0);
        loop {
            self.reduce(&mut block);
            let Some(next) = block.open.last() else { return };
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return self.abandon(&block);
            }
            if !std::mem::replace(&mut entered, true) {
                (1..=next.depth).for_each(|len| self.tree.enter(&mut scratch, &block.path[..len]));
            }
            while block.open.len() > 1 && self.waiting.load(Relaxed) < most_waiting {
                seeded += 1;
                let seed = split_off(&mut block, seeded);
                self.waiting.fetch_add(1, Relaxed);
                scope.spawn(|scope| {
                    self.waiting.fetch_sub(1, Relaxed);
                    self.run(seed, scope);
                });
            }
            self.map(&mut block, &mut scratch);
        }
    }

    fn map(&self, block: &mut Found<T>, scratch: &mut T::Scratch) {
        let mut work = 0;
        while work < MAP_WORK
            && let Some(Open { node, bound, depth }) = block.open.pop()
        {
            if block.admits(bound) {
                block.path.truncate(depth);
                block.path.push(node);
                block.bound = bound;
                let first = block.open.len();
                self.tree.enter(scratch, &block.path);
                work += self.tree.expand(scratch, block);
                block.open[first..].reverse();
            }
        }
    }

    fn reduce(&self, block: &mut Found<T>) {
        let mut shared = self.lock();
        let (best, place) = &mut *shared;
        if let Some(path) = block.solution.take()
            && (block.bar > best.value || (block.bar == best.value && block.place < *place))
        {
            (best.value, best.path) = (block.bar, Some(path));
            place.clone_from(&block.place);
        }
        (block.bar, block.wins_ties) = (best.value, block.place < *place);
        drop(shared);
        let mut open = std::mem::take(&mut block.open);
        open.retain(|open| block.admits(open.bound));
        block.open = open;
    }

    fn abandon(&self, block: &Found<T>) {
        let unproved = &mut self.lock().0.unproved;
        for open in &block.open {
            *unproved = unproved.filter(|most| *most > open.bound).or(Some(open.bound));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Placed<T>> {
        self.best.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes the later half of a block's shallowest nodes. They come after all that the block keeps, and
/// before the blocks that it seeded earlier.
fn split_off<T: Tree>(block: &mut Found<T>, nth: usize) -> Found<T> {
    let depth = block.open[0].depth;
    let siblings = block.open.iter().take_while(|open| open.depth == depth).count();
    Found {
        place: block.place.iter().copied().chain([usize::MAX - nth]).collect(),
        path: block.path[..depth].to_vec(),
        open: block.open.drain(..(siblings / 2).max(1)).collect(),
        solution: None,
        ..*block
    }
}
