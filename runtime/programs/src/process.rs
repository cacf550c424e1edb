//! One resident process. A single thread polls its three pipes, so none of them can block another.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Launch, Result};

/// It leads the program's process group, and reads a pipe that only this process can write. However
/// this process ends, the pipe closes, and the watcher kills the group.
const WATCHER: &str = "trap '' HUP INT QUIT TERM; read _; kill -s KILL 0";
/// How much of standard error is kept, and how many of its lines are shown.
const TAIL_BYTES: usize = 2000;
const TAIL_LINES: usize = 8;
const READ_BYTES: u64 = 1 << 20;
/// A child of the program may hold its pipes open, so its own end is looked for this often.
const PULSE: Duration = Duration::from_millis(200);

pub struct Process {
    /// What has come from its standard output, and is yet to be taken.
    pub received: Vec<u8>,
    /// It has answered before.
    pub is_used: bool,
    pub name: String,
    child: Child,
    watcher: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
    errors: Option<ChildStderr>,
    tail: Vec<u8>,
    echoes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// Some bytes went in or came out.
    Moved,
    /// The deadline has passed.
    Silence,
    /// It will write no more.
    End,
}

impl Process {
    pub fn start(launch: &Launch) -> Result<Self> {
        let (name, executable) = (launch.program.clone(), launch.executable()?);
        let failed =
            |error| format!("cannot start `{name}` in {}: {error}", launch.folder.display());
        let mut watcher = Command::new("/bin/sh")
            .args(["-c", WATCHER])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let spawned = Command::new(executable)
            .args(&launch.args)
            .current_dir(&launch.folder)
            .envs(launch.environment.iter().cloned())
            .env_remove("SHEAF_TOKEN")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(watcher.id() as i32)
            .spawn();
        let mut child = spawned.map_err(|error| {
            watcher.wait().ok();
            failed(error)
        })?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        for pipe in [input.as_fd(), output.as_fd(), errors.as_fd()] {
            rustix::io::ioctl_fionbio(pipe, true).map_err(|error| failed(error.into()))?;
        }
        // A user's quota of large pipes may be used up, which only costs speed.
        #[cfg(target_os = "linux")]
        for pipe in [input.as_fd(), output.as_fd()] {
            rustix::pipe::fcntl_setpipe_size(pipe, READ_BYTES as usize).ok();
        }
        Ok(Self {
            received: Vec::new(),
            is_used: false,
            name,
            child,
            watcher,
            input: Some(input),
            output,
            errors: Some(errors),
            tail: Vec::new(),
            echoes: launch.echoes,
        })
    }

    /// Writes from the front of `unsent` and reads into `received`, until something has moved.
    pub fn pump(&mut self, unsent: &mut &[u8], deadline: Option<Instant>) -> Event {
        loop {
            let has_exited = !matches!(self.child.try_wait(), Ok(None));
            let (before, is_open) = (self.received.len(), !has_exited);
            let is_open = read(&mut self.output, &mut self.received) && is_open;
            self.drain_errors();
            if self.write(unsent) || self.received.len() > before {
                return Event::Moved;
            }
            if !is_open {
                return Event::End;
            }
            let left = deadline.map_or(PULSE, |end| end.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return Event::Silence;
            }
            let input = self.input.as_ref().filter(|_| !unsent.is_empty());
            let mut pipes = vec![PollFd::new(&self.output, PollFlags::IN)];
            pipes.extend(self.errors.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            pipes.extend(input.map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
            poll(&mut pipes, Timespec::try_from(left.min(PULSE)).ok().as_ref()).ok();
        }
    }

    fn write(&mut self, unsent: &mut &[u8]) -> bool {
        let Some(input) = self.input.as_mut().filter(|_| !unsent.is_empty()) else { return false };
        match input.write(unsent) {
            Ok(written) => {
                *unsent = &unsent[written..];
                return true;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(_) => self.input = None,
        }
        false
    }

    fn drain_errors(&mut self) {
        let before = self.tail.len();
        self.errors.take_if(|pipe| !read(pipe, &mut self.tail));
        if self.echoes {
            std::io::stderr().write_all(&self.tail[before..]).ok();
        }
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Closes its input, and reads until it ends. False if it is still going at the deadline.
    pub fn finish(&mut self, deadline: Instant) -> bool {
        self.close_input();
        loop {
            match self.pump(&mut &[][..], Some(deadline)) {
                Event::End => return true,
                Event::Moved if Instant::now() < deadline && self.received.len() < 1 << 24 => {}
                _ => return false,
            }
        }
    }

    /// Whether it has yet to go back to waiting. Only Linux tells.
    pub fn is_working(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()));
        status.is_ok_and(|status| status.rsplit_once(") ").is_some_and(|s| s.1.starts_with('R')))
    }

    /// After [`Event::End`]: how it ended, as a phrase that follows its name.
    pub fn ending(&mut self) -> String {
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < PULSE {
            std::thread::sleep(Duration::from_millis(1));
        }
        match self.child.try_wait().ok().flatten().map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, Some(signal))) => format!("was killed by signal {signal}"),
            _ => "closed its output".into(),
        }
    }

    /// A message of its name, what it did, and the end of its standard error.
    pub fn blame(&mut self, deed: &str) -> String {
        self.drain_errors();
        let tail = String::from_utf8_lossy(&self.tail);
        let lines: Vec<&str> = tail.lines().map(str::trim).filter(|l| !l.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join(" / ");
        let lead = if tail.is_empty() { "" } else { ". Its standard error ends: " };
        format!("`{}` {deed}{lead}{tail}", self.name)
    }
}

/// Reads what is there. False at the pipe's end.
fn read(pipe: &mut impl Read, into: &mut Vec<u8>) -> bool {
    match pipe.take(READ_BYTES).read_to_end(into) {
        Ok(count) => count > 0,
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The watcher is not yet reaped, so its number still names this group and no other.
        kill_process_group(Pid::from_child(&self.watcher), Signal::KILL).ok();
        // The program itself may have left the group.
        self.child.kill().ok();
        self.child.wait().ok();
        self.watcher.wait().ok();
    }
}
