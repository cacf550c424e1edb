//! Expressions: DataFusion's SQL, with the language's quoting and arithmetic.
//!
//! An argument becomes [`Atom`]s, which steps may cut into pieces. A piece is [`check`]ed against
//! the frame and becomes a [`Program`]: SQL over numbered inputs, which is all that an operator's
//! settings hold. Nothing in a program depends on column names or spelling, so equal expressions
//! share one node.

mod admit;
mod arithmetic;
mod atoms;
mod calls;
mod chains;
mod check;
mod evaluate;
mod extreme;
mod floats;
mod frames;
mod functions;
mod habits;
mod operands;
mod program;
mod strict;
mod template;
mod threshold;
mod times;
mod total;
mod traps;

pub use self::admit::admit;
pub use self::atoms::{Atom, Call, atoms, conjuncts, label, lift_calls, named_atoms, span_of};
pub use self::calls::{Calls, CheckedCall};
pub use self::chains::flatten_chains;
pub use self::check::{Checked, Place, check, explain};
pub use self::evaluate::{
    All, Compute, Evaluate, all_true, column, condition, emit, require_condition,
};
pub use self::floats::comparable;
pub use self::frames::{Figure, Spread};
pub use self::functions::{Functions, Tables, simplify};
pub use self::operands::unsign_order;
pub use self::program::{Compiled, Program, evaluate};
pub use self::strict::strict;
pub use self::template::{parser, sql_token};
pub use self::total::Total;
