//! The ranks' standard streams. Input goes to one rank, and output comes back in whole lines.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::{stdio, termios};

use super::routing::{Route, Routing};

/// A longer line is passed on in pieces, so that output with no newlines takes bounded memory.
const LONGEST_LINE: usize = 4 << 20;
/// On a terminal, an unfinished line is shown after this much silence: it may be a prompt.
const PROMPT_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// Once the ranks have ended, a stream that one of their children holds open is followed for this long.
const LINGER: Duration = Duration::from_secs(1);
/// The key of the event that says that the ranks have ended.
const ENDED: u64 = u64::MAX;

/// Where the job's input comes from.
pub enum Input {
    Own,
    Pipe(OwnedFd),
}

/// The rows and columns of `mpirun`'s output and errors, where they are terminals.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Terminals([Option<(u16, u16)>; 2]);

impl Terminals {
    /// A stream that goes only to files has none.
    pub fn of_this_process(routing: &Routing) -> Self {
        let size = |stream, to| termios::tcgetwinsize(to).ok().filter(|_| routing.shows(stream));
        Self(
            [size(0, stdio::stdout()), size(1, stdio::stderr())]
                .map(|size| size.map(|size| (size.ws_row, size.ws_col))),
        )
    }
}

/// The standard output or error of one rank, or of another host.
struct Stream {
    /// Absent once it has ended.
    from: Option<File>,
    sink: usize,
    is_interactive: bool,
    unfinished: Vec<u8>,
    route: Option<Route>,
}

pub struct Relay {
    streams: Vec<Stream>,
    /// How many have not ended.
    open: usize,
    sinks: [OwnedFd; 2],
    terminals: Terminals,
    readiness: OwnedFd,
    /// Leads to a rank, if the launcher's input is a terminal.
    typed_input: Option<PipeWriter>,
    /// The first failure to write, unless it was only that the reader had gone.
    failure: Option<io::Error>,
}

pub struct Output {
    running: Option<PipeWriter>,
    thread: JoinHandle<io::Result<()>>,
}

impl Relay {
    /// `sinks` take the output and the errors. They lead to the `terminals`, if there are any.
    pub fn new(sinks: [OwnedFd; 2], terminals: Terminals) -> io::Result<Self> {
        let readiness = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Self { streams: Vec::new(), open: 0, sinks, terminals, readiness, typed_input: None, failure: None })
    }

    /// The end to read it from.
    pub fn open_input(&mut self, input: Input) -> io::Result<OwnedFd> {
        Ok(match input {
            Input::Pipe(reader) => reader,
            // The ranks are not the terminal's foreground group, so they can't read it themselves.
            Input::Own if io::stdin().is_terminal() => {
                let (reader, writer) = io::pipe()?;
                self.typed_input = Some(writer);
                reader.into()
            }
            Input::Own => io::stdin().as_fd().try_clone_to_owned()?,
        })
    }

    /// `route` says what is done with each of the rank's streams.
    pub fn connect(
        &mut self,
        input: Option<Input>,
        merges: bool,
        route: impl Fn(usize) -> anyhow::Result<Option<Route>>,
        command: &mut Command,
    ) -> anyhow::Result<()> {
        // Opened here, since the rank has the user's limit on open files before it closes the launcher's.
        command.stdin(input.map_or_else(|| File::open("/dev/null").map(Into::into), |input| self.open_input(input))?);
        let output = self.add_rank_stream(0, route(0)?)?;
        command.stderr(if merges { output.try_clone()? } else { self.add_rank_stream(1, route(1)?)? }).stdout(output);
        Ok(())
    }

    /// Returns the rank's end. That is a terminal if the sink leads to one, so the rank's C library writes each line at once.
    fn add_rank_stream(&mut self, sink: usize, route: Option<Route>) -> io::Result<OwnedFd> {
        let (ours, theirs) = match self.terminals.0[sink].map(terminal_of_size) {
            Some(Ok(ends)) => ends,
            _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        self.add_stream(ours, sink, route).map(|()| theirs)
    }

    /// Takes in the output and the errors of another host.
    pub fn add_host(&mut self, streams: [OwnedFd; 2]) -> io::Result<()> {
        streams.into_iter().enumerate().try_for_each(|(sink, from)| self.add_stream(from, sink, None))
    }

    fn add_stream(&mut self, from: OwnedFd, sink: usize, route: Option<Route>) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&from, true)?;
        epoll::add(
            &self.readiness,
            &from,
            epoll::EventData::new_u64(self.streams.len() as u64),
            epoll::EventFlags::IN,
        )?;
        let is_interactive = self.terminals.0[sink].is_some();
        self.streams.push(Stream { from: Some(from.into()), sink, is_interactive, unfinished: Vec::new(), route });
        self.open += 1;
        Ok(())
    }

    /// Threads do the copying, so that a stalled reader never keeps the launcher from its signals.
    pub fn start(mut self) -> io::Result<Output> {
        if let Some(pipe) = self.typed_input.take() {
            thread::Builder::new().spawn(|| forward_typing(pipe))?;
        }
        let (ended, running) = io::pipe()?;
        epoll::add(&self.readiness, &ended, epoll::EventData::new_u64(ENDED), epoll::EventFlags::ONESHOT)?;
        let thread = thread::Builder::new().spawn(move || {
            let _watched = ended;
            self.copy_all()
        })?;
        Ok(Output { running: Some(running), thread })
    }

    fn copy_all(&mut self) -> io::Result<()> {
        let (mut may_prompt, mut deadline) = (false, None::<Instant>);
        let (mut events, mut chunk) = ([MaybeUninit::uninit(); 64], vec![0; 64 << 10]);
        while self.open > 0 && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let limit = (may_prompt || deadline.is_some()).then_some(&PROMPT_DELAY);
            let ready = match epoll::wait(&self.readiness, &mut events, limit) {
                Err(Errno::INTR) => continue,
                result => result?.0,
            };
            if ready.is_empty() {
                self.flush(|stream| stream.is_interactive);
                may_prompt = false;
            }
            for key in ready.iter().map(|event| event.data.u64()) {
                if key == ENDED {
                    deadline = Some(Instant::now() + LINGER);
                } else {
                    self.copy(key as usize, &mut chunk);
                    let stream = &self.streams[key as usize];
                    may_prompt |= stream.is_interactive && !stream.unfinished.is_empty();
                }
            }
        }
        // A slow reader may have used up the time, but all that the ranks themselves wrote is in the pipes by now.
        for index in 0..self.streams.len() {
            let waiting = self.streams[index].from.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread).unwrap_or(0);
            let mut left = waiting as usize;
            while left > 0
                && let Some(copied) = self.copy(index, &mut chunk)
            {
                left = left.saturating_sub(copied);
            }
        }
        self.flush(|_| true);
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Reads once from a stream and passes on the lines that this completes. Returns the bytes read, if any.
    fn copy(&mut self, index: usize, chunk: &mut [u8]) -> Option<usize> {
        let stream = &mut self.streams[index];
        let len = match stream.from.as_ref()?.read(chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
            // A terminal reports its end as an error.
            read => read.unwrap_or(0),
        };
        let before = stream.unfinished.len();
        stream.unfinished.extend(&chunk[..len]);
        if len == 0 {
            self.close(index);
        }
        let complete = match chunk[..len].iter().rposition(|&byte| byte == b'\n') {
            Some(last) => before + last + 1,
            None if len == 0 || before + len > LONGEST_LINE => before + len,
            None => 0,
        };
        self.pass_on(index, complete);
        (len > 0).then_some(len)
    }

    fn close(&mut self, index: usize) {
        if let Some(from) = self.streams[index].from.take() {
            // Closing is not enough while a rank that has yet to load its program holds a copy.
            let _ = epoll::delete(&self.readiness, from);
            self.open -= 1;
        }
    }

    fn flush(&mut self, chosen: impl Fn(&Stream) -> bool) {
        for index in 0..self.streams.len() {
            if chosen(&self.streams[index]) {
                self.pass_on(index, self.streams[index].unfinished.len());
            }
        }
    }

    fn pass_on(&mut self, index: usize, len: usize) {
        let stream = &mut self.streams[index];
        let (sink, mut complete) = (self.sinks[stream.sink].as_fd(), stream.unfinished.drain(..len));
        let written = match &mut stream.route {
            None => write_all(sink, complete.as_slice()),
            Some(route) => {
                let mut bytes = complete.by_ref().collect();
                if let Err(error) = route.take(&mut bytes, stream.from.is_none()) {
                    self.failure.get_or_insert(error);
                }
                write_all(sink, &bytes)
            }
        };
        drop(complete);
        match written {
            Ok(()) => {}
            // As in `mpirun ... | head`. The rank learns of it at its next write, as it would in a pipeline.
            Err(Errno::PIPE) => self.close(index),
            Err(error) => _ = self.failure.get_or_insert(error.into()),
        }
    }
}

impl Output {
    /// Call it once the ranks and the other hosts have ended. The sinks close when their output is out.
    pub fn expect_end(&mut self) {
        self.running = None;
    }

    /// The same, and it waits for that.
    pub fn finish(mut self) -> io::Result<()> {
        self.expect_end();
        self.thread.join().expect("the relay doesn't panic")
    }
}

/// Also waits where another process has made our output nonblocking.
fn write_all(to: BorrowedFd<'_>, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&to, PollFlags::OUT)], None),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Both ends of a pseudoterminal, which passes bytes through unchanged.
fn terminal_of_size((ws_row, ws_col): (u16, u16)) -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.make_raw();
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&theirs, termios::Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((ours, theirs))
}

fn forward_typing(mut pipe: PipeWriter) {
    let mut line = [0; 4096];
    loop {
        match io::stdin().read(&mut line) {
            Ok(len) if len > 0 && pipe.write_all(&line[..len]).is_ok() => {}
            // The job is in the background, for now.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => thread::sleep(Duration::from_millis(200)),
            _ => return,
        }
    }
}
