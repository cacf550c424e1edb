//! A line in, and a line (or lines up to a marker) out. Lines are sent without waiting for replies.

use std::panic::resume_unwind;
use std::time::{Duration, Instant};

use memchr::memmem::Finder;

use crate::pool::Lease;
use crate::process::{Event, Process};
use crate::{Launch, Result};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// A program that flushes each line would wake us for each. While many replies are due and they
/// come in small pieces, a nap lets them gather in the pipe.
const NAP: Duration = Duration::from_millis(1);
const NAP_ABOVE_LINES: usize = 64;
const NAP_BELOW_BYTES: usize = 1 << 18;
/// How long a surplus is listened for after the last reply: at the least, of a new process, and at
/// the most.
const LINGER: [Duration; 3] =
    [Duration::from_micros(500), Duration::from_millis(5), Duration::from_millis(200)];
/// How soon a program that held its replies back gives them up, once its input is closed.
const FLUSH: Duration = Duration::from_millis(250);

pub struct Lines<'a> {
    pub launch: &'a Launch,
    /// The line that ends each reply, and is no part of it. Without one, a reply is one line.
    pub end: Option<&'a str>,
    /// The most processes that the program has at once.
    pub cap: usize,
    /// The longest wait for one reply.
    pub timeout: Duration,
}

impl Lines<'_> {
    /// Shares the lines among up to `spread` processes, and gives each one's replies, all in order.
    /// `add` takes a reply, so that it is copied only once.
    pub fn ask<R: Default + Send>(
        &self,
        lines: &[&str],
        spread: usize,
        add: fn(&mut R, &str),
    ) -> Result<Vec<R>> {
        if let Some(line) = lines.iter().find(|line| line.contains('\n')) {
            return Err(format!(
                "the value {} has a newline inside it, which `{}` would take for two rows; \
                 replace it first, as with `replace(text, chr(10), ' ')`",
                quoted(line),
                self.launch.program
            ));
        }
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let leases = Lease::take(self.launch, self.cap, spread.min(lines.len()))?;
        let shares = lines.chunks(lines.len().div_ceil(leases.len()));
        let answer = |(lease, share)| {
            let mut replies = R::default();
            self.share(lease, share, &mut |reply| add(&mut replies, reply)).map(|()| replies)
        };
        std::thread::scope(|scope| {
            let mut work = leases.into_iter().zip(shares);
            let own = work.next();
            let others: Vec<_> = work.map(|work| scope.spawn(move || answer(work))).collect();
            let others = others.into_iter().map(|o| o.join().unwrap_or_else(|e| resume_unwind(e)));
            own.map(answer).into_iter().chain(others).collect()
        })
    }

    /// After a crash, a new process takes over from the first line that has no reply.
    fn share(&self, mut lease: Lease, mut lines: &[&str], add: &mut dyn FnMut(&str)) -> Result<()> {
        let mut crashed_at = None;
        loop {
            let mut process = lease.process()?;
            self.stream(&mut process, &mut lines, add)?;
            let Some(line) = lines.first() else {
                lease.keep(process);
                return Ok(());
            };
            if crashed_at.replace(lines.len()) == Some(lines.len()) {
                let (ending, line) = (process.ending(), quoted(line));
                return Err(process.blame(&format!("{ending} before it answered {line}, twice")));
            }
        }
    }

    /// Takes lines off the front of `due` as they are answered, until the process ends or none is left.
    fn stream(
        &self,
        process: &mut Process,
        due: &mut &[&str],
        add: &mut dyn FnMut(&str),
    ) -> Result<()> {
        if !process.received.is_empty() {
            return Err(surplus(process));
        }
        let (count, text) = (due.len() as u32, due.join("\n") + "\n");
        let (mut unsent, mut cutter) = (text.as_bytes(), Cutter::new(self.end));
        let (start, mut last_reply) = (Instant::now(), Instant::now());
        while !due.is_empty() {
            let (held, before) = (process.received.len(), due.len());
            let deadline = last_reply.checked_add(self.timeout);
            let event = process.pump(&mut unsent, deadline);
            let is_trickle = process.received.len() - held < NAP_BELOW_BYTES;
            if let Err(deed) = cutter.cut(&mut process.received, due, add) {
                return Err(process.blame(&format!("{deed} to {}", quoted(due[0]))));
            }
            if due.len() < before {
                last_reply = Instant::now();
                if is_trickle && due.len() > NAP_ABOVE_LINES {
                    std::thread::sleep(NAP);
                }
            } else if event == Event::End {
                return Ok(());
            } else if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(self.stalled(process, due[0]));
            }
        }
        if !unsent.is_empty() || has_more(process, start.elapsed() / count) {
            return Err(surplus(process));
        }
        Ok(())
    }

    fn stalled(&self, process: &mut Process, line: &str) -> String {
        let (seconds, line, held) =
            (self.timeout.as_secs_f64(), quoted(line), process.received.len());
        let has_lines = process.received.contains(&b'\n');
        let flushed = process.finish(Instant::now() + FLUSH) && process.received.len() > held;
        let cause = match self.end {
            _ if flushed => {
                "it buffers its output, which only came when its input was closed; make \
                 it flush after each reply (`sed -u`, `python3 -u`, `stdbuf -oL`)"
                    .into()
            }
            Some(end) if has_lines => format!("it wrote lines, but never the line {}", quoted(end)),
            _ if held > 0 => "its reply does not end in a newline".into(),
            _ => "it hangs, needs a longer `timeout`, or gives no reply to some lines".to_string(),
        };
        process.blame(&format!(
            "gave no reply to {line} within the timeout of {seconds} s, and was killed: {cause}"
        ))
    }
}

/// Had it given one reply too many, the true last one would still be on its way.
fn has_more(process: &mut Process, per_line: Duration) -> bool {
    let [least, of_new, most] = LINGER;
    let (start, least) = (Instant::now(), if process.is_used { least } else { of_new });
    let mut wait = (2 * per_line).clamp(least, most);
    while process.received.is_empty() {
        let is_done = wait.is_zero();
        if process.pump(&mut &[][..], Some(Instant::now() + wait)) == Event::End || is_done {
            break;
        }
        wait = if start.elapsed() < most && process.is_working() { least } else { Duration::ZERO };
    }
    !process.received.is_empty()
}

pub(crate) fn surplus(process: &mut Process) -> String {
    let text = String::from_utf8_lossy(&process.received);
    let example = text.lines().next().map(|line| format!(" (such as {})", quoted(line)));
    process.blame(&format!(
        "gave a surplus reply{}: more replies than it was sent lines. It must answer each line \
         once, and write nothing else; if a reply is several lines, name its last in `end`",
        example.unwrap_or_default()
    ))
}

/// Takes whole replies off the front of what has been received.
struct Cutter {
    /// What follows a reply: a newline, and then the line that ends it if there is one.
    ending: Finder<'static>,
    /// Up to here, what has been received has no ending.
    searched: usize,
}

impl Cutter {
    fn new(end: Option<&str>) -> Self {
        let ending = end.map_or("\n".into(), |end| format!("\n{end}\n"));
        Self { ending: Finder::new(&ending).into_owned(), searched: 0 }
    }

    /// The error is about the first line that is still `due`.
    fn cut(
        &mut self,
        received: &mut Vec<u8>,
        due: &mut &[&str],
        add: &mut dyn FnMut(&str),
    ) -> std::result::Result<(), &'static str> {
        let (ending, mut rest) = (self.ending.needle(), &received[..]);
        while !due.is_empty() {
            // A reply of no lines has no newline of its own.
            if let Some(after) = rest.strip_prefix(&ending[1..]).filter(|_| ending.len() > 1) {
                add("");
                (rest, *due, self.searched) = (after, &due[1..], 0);
                continue;
            }
            let found = self.ending.find(&rest[self.searched..]).map(|at| self.searched + at);
            self.searched = found.unwrap_or(rest.len().saturating_sub(ending.len()));
            if self.searched > MAX_REPLY_BYTES {
                return Err("gave a reply of over 16 MB");
            }
            let Some(length) = found else { break };
            add(simdutf8::basic::from_utf8(&rest[..length])
                .or(Err("gave a reply that is not UTF-8"))?);
            (rest, *due, self.searched) = (&rest[length + ending.len()..], &due[1..], 0);
        }
        received.drain(..received.len() - rest.len());
        Ok(())
    }
}

fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("\"{}..\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
