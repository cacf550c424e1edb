//! Pools of resident processes, and two ways of talking to them: in lines, and in messages. It
//! knows nothing of steps, plans or Arrow.
//!
//! The pools belong to the whole process, so they stay warm from one run to the next.

mod launch;
mod lines;
mod messages;
mod pool;
mod process;

pub use self::launch::{Launch, stamp};
pub use self::lines::Lines;
pub use self::messages::Conversation;
pub use self::pool::shut_down;

/// An error is a message for the user, which names the program.
pub type Result<T> = std::result::Result<T, String>;
