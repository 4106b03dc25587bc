//! Which rank gets the input, what starts the ranks' lines, and which files keep them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{os, pick};

const STREAMS: [&str; 2] = ["stdout", "stderr"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(Vec<u8>),
    Rank,
    /// With as many digits as the job's size has.
    PaddedRank,
    Host,
    HostNumber,
    Stream,
    Age,
    Date,
}

fn text(text: impl AsRef<OsStr>) -> Piece {
    Piece::Text(text.as_ref().as_bytes().into())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Pattern(Vec<Piece>);

/// One of a rank's two streams.
#[derive(Clone, Copy)]
pub struct Source {
    pub rank: usize,
    pub size: usize,
    pub host: usize,
    pub stream: usize,
    pub start: Instant,
}

impl Pattern {
    /// From Hydra's syntax.
    fn parse(pattern: &OsStr) -> Result<Self> {
        let mut bytes = pattern.as_bytes().iter().copied();
        let mut pieces = Vec::new();
        while let Some(byte) = bytes.next() {
            pieces.push(match (byte, (byte == b'%').then(|| bytes.next().unwrap_or(b' '))) {
                (byte, None | Some(b'%')) => Piece::Text(vec![byte]),
                (_, Some(b'r')) => Piece::Rank,
                (_, Some(b'h')) => Piece::Host,
                (_, Some(b'p')) => Piece::HostNumber,
                (_, Some(b't')) => Piece::Age,
                (_, Some(b'g')) => text("0"),
                (_, Some(other)) => bail!("%{} is not one of %r, %h, %p, %g, %t and %%", other.escape_ascii()),
            });
        }
        Ok(Self(pieces))
    }

    fn fill(&self, source: &Source) -> Vec<u8> {
        let piece = |piece: &Piece| match piece {
            Piece::Text(bytes) => bytes.clone(),
            Piece::Rank => source.rank.to_string().into(),
            Piece::PaddedRank => format!("{:01$}", source.rank, source.size.to_string().len()).into(),
            Piece::Host => tutti_job::host_name().into(),
            Piece::HostNumber => source.host.to_string().into(),
            Piece::Stream => STREAMS[source.stream].into(),
            Piece::Age => source.start.elapsed().as_secs().to_string().into(),
            Piece::Date => os::date().into(),
        };
        self.0.iter().flat_map(piece).collect()
    }

    fn is_same_for_all(&self) -> bool {
        self.0.iter().all(|piece| matches!(piece, Piece::Text(_) | Piece::Age))
    }

    /// Opens the file that it names, emptied. Several streams may have the same one, so each appends.
    fn create(&self, source: &Source) -> Result<File> {
        let path = PathBuf::from(OsString::from_vec(self.fill(source)));
        let create = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::options().create(true).append(true).open(&path)?;
            if file.metadata()?.is_file() { file.set_len(0).map(|()| file) } else { Ok(file) }
        };
        create().with_context(|| format!("can't write the output to {}", path.display()))
    }
}

/// What Open MPI's options put in a label.
#[derive(Default)]
pub struct Style {
    who: Vec<Piece>,
    pub has_date: bool,
    /// Version 5 has brackets around the date, and a space at the end.
    is_newer: bool,
}

impl Style {
    pub fn tag(&mut self) {
        self.who = vec![text("[1,"), Piece::Rank, text("]")];
    }
}

#[derive(Clone, Copy)]
enum Directive {
    Tag,
    TagWithHost,
    Rank,
    Date,
    Merge,
    Directory,
    File,
    NoCopy,
    Needless,
}

const DIRECTIVES: [(&str, Directive); 10] = [
    ("tag", Directive::Tag),
    ("tag-fullname", Directive::Tag),
    ("tag-detailed", Directive::TagWithHost),
    ("rank", Directive::Rank),
    ("timestamp", Directive::Date),
    ("merge-stderr-to-stdout", Directive::Merge),
    ("directory", Directive::Directory),
    ("filename", Directive::File),
    ("nocopy", Directive::NoCopy),
    ("raw", Directive::Needless),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routing {
    /// The rank that gets the input.
    pub reader: Option<usize>,
    /// Whether the errors are part of the output.
    pub merges: bool,
    label: Pattern,
    /// By stream.
    files: [Option<Pattern>; 2],
    /// Whether what goes to a file is shown as well.
    copies: bool,
}

impl Default for Routing {
    fn default() -> Self {
        Self { reader: Some(0), merges: false, label: Pattern::default(), files: [None, None], copies: true }
    }
}

impl Routing {
    pub fn give_input_to(&mut self, word: &str) -> Result<()> {
        self.reader =
            (word != "none").then(|| word.parse()).transpose().ok().context("it must be one rank, or none")?;
        Ok(())
    }

    pub fn label_with(&mut self, pattern: &OsStr) -> Result<()> {
        Pattern::parse(pattern).map(|label| self.label = label)
    }

    pub fn label_in(&mut self, Style { who, has_date, is_newer }: Style) {
        let [open, close, end] = if is_newer { ["[", "]", ">: "] } else { ["", "", ">:"] }.map(text);
        if has_date || !who.is_empty() {
            let date = if has_date { vec![open, Piece::Date, close] } else { Vec::new() };
            self.label.0.extend([date, who, vec![text("<"), Piece::Stream, end]].concat());
        }
    }

    pub fn write_to(&mut self, stream: usize, pattern: &OsStr) -> Result<()> {
        (self.files[stream], self.copies) = (Some(Pattern::parse(pattern)?), false);
        Ok(())
    }

    /// Takes the qualifiers off the end of a path. Returns that, and the job's number as it goes into paths.
    fn qualified(&mut self, mut path: &[u8]) -> Result<(Piece, &'static str)> {
        let mut job = "1";
        while let Some(cut) = path.iter().rposition(|byte| b":,".contains(byte)) {
            match &*path[cut + 1..].to_ascii_lowercase() {
                b"nocopy" => self.copies = false,
                b"nojobid" => job = ".",
                b"raw" => {}
                _ => break,
            }
            path = &path[..cut];
        }
        Ok((text(path::absolute(OsStr::from_bytes(path))?), job))
    }

    pub fn keep_under(&mut self, directory: &OsStr) -> Result<()> {
        let (directory, job) = self.qualified(directory.as_bytes())?;
        let file = Pattern(vec![directory, text(format!("/{job}/rank.")), Piece::PaddedRank, text("/"), Piece::Stream]);
        self.files = [Some(file.clone()), Some(file)];
        Ok(())
    }

    /// Takes the value of `--output`.
    pub fn direct(&mut self, directives: &OsStr, style: &mut Style) -> Result<()> {
        style.is_newer = true;
        for directive in directives.as_bytes().split(|&byte| byte == b',') {
            let mut halves = directive.splitn(2, |&byte| byte == b'=');
            let (names, path) = (String::from_utf8_lossy(halves.next().unwrap_or_default()), halves.next());
            let path = || path.with_context(|| format!("{names} must be followed by =PATH"));
            for name in names.split(':') {
                match pick("directive", name, &DIRECTIVES)? {
                    Directive::Tag => style.tag(),
                    Directive::TagWithHost => {
                        style.tag();
                        style.who.extend([text("["), Piece::Host, text("]")]);
                    }
                    Directive::Rank => style.who = vec![text("["), Piece::Rank, text("]")],
                    Directive::Date => style.has_date = true,
                    Directive::Merge => self.merges = true,
                    Directive::Directory => self.keep_under(OsStr::from_bytes(path()?))?,
                    Directive::File => {
                        let (start, _) = self.qualified(path()?)?;
                        let file = |end| Some(Pattern(vec![start.clone(), text(".1."), Piece::PaddedRank, text(end)]));
                        self.files = [".out", ".err"].map(file);
                    }
                    Directive::NoCopy => self.copies = false,
                    Directive::Needless => {}
                }
            }
        }
        Ok(())
    }

    /// Whether the stream reaches `mpirun`'s own.
    pub fn shows(&self, stream: usize) -> bool {
        self.copies || self.files[stream].is_none()
    }

    /// The file that takes a stream of all ranks, if there is one. Only `mpirun` writes it.
    pub fn common_file(&self, stream: usize) -> Result<Option<File>> {
        let source = Source { rank: 0, size: 1, host: 0, stream, start: Instant::now() };
        self.files[stream].iter().find(|file| file.is_same_for_all()).map(|file| file.create(&source)).transpose()
    }

    /// How many files a rank has.
    pub fn own_files(&self) -> usize {
        self.files.iter().flatten().filter(|file| !file.is_same_for_all()).count()
    }

    /// Nothing, if the stream is passed on as it is.
    pub fn route(&self, source: Source) -> Result<Option<Route>> {
        let own_file = self.files[source.stream].iter().find(|file| !file.is_same_for_all());
        let file = own_file.map(|file| file.create(&source)).transpose()?;
        let (label, is_passed_on) = (self.label.clone(), self.copies || file.is_none());
        Ok((file.is_some() || !label.0.is_empty()).then_some(Route {
            source,
            label,
            file,
            is_passed_on,
            is_in_line: false,
        }))
    }
}

/// What is done with one stream of one rank.
pub struct Route {
    source: Source,
    label: Pattern,
    file: Option<File>,
    is_passed_on: bool,
    is_in_line: bool,
}

impl Route {
    /// Labels the next bytes of the stream and keeps them. Leaves in `bytes` what is to be passed on.
    pub fn take(&mut self, bytes: &mut Vec<u8>, is_last: bool) -> io::Result<()> {
        if !self.label.0.is_empty() {
            let label = self.label.fill(&self.source);
            for line in std::mem::take(bytes).split_inclusive(|&byte| byte == b'\n') {
                bytes.extend(if self.is_in_line { &[][..] } else { &label }.iter().chain(line));
                self.is_in_line = !line.ends_with(b"\n");
            }
            // Otherwise another rank's label would stand in the middle of a line.
            bytes.extend((is_last && std::mem::take(&mut self.is_in_line)).then_some(b'\n'));
        }
        let kept = self.file.as_mut().map_or(Ok(()), |file| file.write_all(bytes));
        bytes.truncate(if self.is_passed_on { bytes.len() } else { 0 });
        kept
    }
}
