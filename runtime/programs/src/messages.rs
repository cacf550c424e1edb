//! A message in, a message out. A message is a list of byte strings: their count and then their
//! lengths, each as eight bytes with the least first, and then the strings.

use std::time::{Duration, Instant};

use crate::pool::Lease;
use crate::process::{Event, Process};
use crate::{Launch, Result};

/// Holds one process for several messages.
pub struct Conversation {
    lease: Lease,
    /// The message that a process must hear before any other, and whether this one has.
    opening: Vec<Vec<u8>>,
    is_open: bool,
    timeout: Option<Duration>,
}

impl Conversation {
    /// Waits until fewer than `cap` of the program's processes are in use. `opening` gets no reply.
    pub fn start(
        launch: &Launch,
        cap: usize,
        timeout: Option<Duration>,
        opening: Vec<Vec<u8>>,
    ) -> Result<Self> {
        let lease = Lease::take(launch, cap, 1)?.swap_remove(0);
        Ok(Self { lease, opening, is_open: false, timeout })
    }

    /// If the process crashes, a new one is asked once more.
    pub fn ask(&mut self, message: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let mut has_crashed = false;
        loop {
            let mut process = self.lease.process()?;
            let is_open = std::mem::take(&mut self.is_open) && process.is_used;
            let opening: Vec<&[u8]> = self.opening.iter().map(Vec::as_slice).collect();
            let messages = if is_open { &[message][..] } else { &[&opening[..], message][..] };
            let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
            match exchange(&mut process, messages, deadline) {
                Ok(reply) => {
                    self.lease.keep(process);
                    self.is_open = true;
                    return Ok(reply);
                }
                Err(Event::End) if !has_crashed => has_crashed = true,
                Err(Event::End) => {
                    let ending = process.ending();
                    return Err(process.blame(&format!("{ending} before it answered, twice")));
                }
                Err(_) => {
                    let seconds = self.timeout.unwrap_or_default().as_secs_f64();
                    let deed =
                        format!("gave no reply within the timeout of {seconds} s, and was killed");
                    return Err(process.blame(&deed));
                }
            }
        }
    }
}

fn exchange(
    process: &mut Process,
    messages: &[&[&[u8]]],
    deadline: Option<Instant>,
) -> std::result::Result<Vec<Vec<u8>>, Event> {
    let pump = |process: &mut Process, unsent: &mut &[u8]| match process.pump(unsent, deadline) {
        Event::Moved => Ok(()),
        other => Err(other),
    };
    for parts in messages {
        let numbers = [parts.len()].into_iter().chain(parts.iter().map(|part| part.len()));
        let head: Vec<u8> = numbers.flat_map(|number| (number as u64).to_le_bytes()).collect();
        for mut unsent in [&head[..]].into_iter().chain(parts.iter().copied()) {
            while !unsent.is_empty() {
                pump(process, &mut unsent)?;
            }
        }
    }
    loop {
        if let Some(parts) = whole(&process.received) {
            let parts = parts.into_iter().map(Vec::from).collect();
            process.received.clear();
            return Ok(parts);
        }
        pump(process, &mut &[][..])?;
    }
}

/// A message's parts, once all of them are there.
fn whole(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let number = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) as usize;
    let (count, rest) = bytes.split_first_chunk()?;
    let (lengths, mut rest) = rest.split_at_checked(number(count).checked_mul(8)?)?;
    lengths.as_chunks().0.iter().map(|length| rest.split_off(..number(length))).collect()
}
