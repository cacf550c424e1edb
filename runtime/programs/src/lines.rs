//! A line in, and a line (or lines up to a marker) out. Lines are sent without waiting for replies.

use std::time::{Duration, Instant};

use crate::pool::Lease;
use crate::process::{Event, Process};
use crate::{Launch, Result};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// A program that flushes each line would wake us for each. While many replies are due and they
/// come in small pieces, a nap lets them gather in the pipe.
const NAP: Duration = Duration::from_millis(1);
const NAP_ABOVE_LINES: usize = 64;
const NAP_BELOW_BYTES: usize = 1 << 16;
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
    /// Each line's reply, in order. The lines are shared among up to `spread` processes.
    pub fn ask(&self, lines: &[&str], spread: usize) -> Result<Vec<String>> {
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
        std::thread::scope(|scope| {
            let mut work = leases.into_iter().zip(shares);
            let own = work.next();
            let others: Vec<_> =
                work.map(|(lease, share)| scope.spawn(move || self.share(lease, share))).collect();
            let mut replies =
                own.map_or(Ok(Vec::new()), |(lease, share)| self.share(lease, share))?;
            for other in others {
                replies.extend(other.join().unwrap_or_else(|e| std::panic::resume_unwind(e))?);
            }
            Ok(replies)
        })
    }

    /// After a crash, a new process takes over from the first line that has no reply.
    fn share(&self, mut lease: Lease, lines: &[&str]) -> Result<Vec<String>> {
        let (mut replies, mut crashed_at) = (Vec::with_capacity(lines.len()), None);
        loop {
            let mut process = lease.process()?;
            if self.stream(&mut process, lines, &mut replies)? {
                lease.keep(process);
                return Ok(replies);
            }
            if crashed_at.replace(replies.len()) == Some(replies.len()) {
                let (ending, line) = (process.ending(), quoted(lines[replies.len()]));
                return Err(process.blame(&format!("{ending} before it answered {line}, twice")));
            }
        }
    }

    /// Adds the replies that are missing. False if the process ends first.
    fn stream(
        &self,
        process: &mut Process,
        lines: &[&str],
        replies: &mut Vec<String>,
    ) -> Result<bool> {
        if !process.received.is_empty() {
            return Err(surplus(process));
        }
        let due = lines.len() - replies.len();
        let text = lines[replies.len()..].join("\n") + "\n";
        let (mut unsent, mut cutter) =
            (text.as_bytes(), Cutter { end: self.end, line: 0, seen: 0 });
        let (start, mut last_reply) = (Instant::now(), Instant::now());
        while replies.len() < lines.len() {
            let (held, count) = (process.received.len(), replies.len());
            let deadline = last_reply.checked_add(self.timeout);
            let event = process.pump(&mut unsent, deadline);
            let is_trickle = process.received.len() - held < NAP_BELOW_BYTES;
            if let Err(deed) = cutter.cut(&mut process.received, replies, lines.len()) {
                return Err(process.blame(&format!("{deed} to {}", quoted(lines[replies.len()]))));
            }
            if replies.len() > count {
                last_reply = Instant::now();
            } else if event == Event::End {
                return Ok(false);
            } else if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(self.stalled(process, lines[count]));
            }
            if is_trickle && replies.len() > count && lines.len() - replies.len() > NAP_ABOVE_LINES
            {
                std::thread::sleep(NAP);
            }
        }
        if !unsent.is_empty() || has_more(process, start.elapsed() / due as u32) {
            return Err(surplus(process));
        }
        Ok(true)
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
struct Cutter<'a> {
    end: Option<&'a str>,
    /// Where the unfinished line starts, and how far it is known to have no newline.
    line: usize,
    seen: usize,
}

impl Cutter<'_> {
    fn cut(
        &mut self,
        received: &mut Vec<u8>,
        replies: &mut Vec<String>,
        wanted: usize,
    ) -> std::result::Result<(), &'static str> {
        const TOO_LONG: &str = "gave a reply of over 16 MB";
        let (mut start, from) = (0, self.seen);
        for newline in memchr::memchr_iter(b'\n', &received[from..]).map(|at| from + at) {
            let line = std::mem::replace(&mut self.line, newline + 1);
            let reply = match self.end {
                None => &received[line..newline],
                Some(end) if end.as_bytes() == &received[line..newline] => {
                    &received[start..line.saturating_sub(1).max(start)]
                }
                Some(_) => continue,
            };
            if reply.len() > MAX_REPLY_BYTES {
                return Err(TOO_LONG);
            }
            replies.push(str::from_utf8(reply).or(Err("gave a reply that is not UTF-8"))?.into());
            start = self.line;
            if replies.len() == wanted {
                break;
            }
        }
        received.drain(..start);
        (self.line, self.seen) = (self.line - start, received.len());
        let most = MAX_REPLY_BYTES + self.end.map_or(0, |end| end.len() + 1);
        if received.len() > most && replies.len() < wanted { Err(TOO_LONG) } else { Ok(()) }
    }
}

fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("\"{}..\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
