//! One process's own reads and writes.

use std::ops::Range;

use tutti_datatype::{Buffer, Stride};

use super::View;
use super::disk::Disk;
use crate::{Result, Scratch};

/// The most that is held at once of data with gaps. It stays in cache between its two copies.
const STAGE: usize = 512 << 10;
const MOST_STRIDES: usize = 4096;
/// Reading this much that isn't wanted costs about as much as one more system call.
const WORTH_A_CALL: usize = 4096;

/// Runs `each` on the strides of one part of `range` after another, and that part's data, until it covers less.
fn in_parts(
    view: &View,
    range: Range<usize>,
    data: &Buffer,
    mut each: impl FnMut(&[Stride], Buffer) -> Result<usize>,
) -> Result<usize> {
    let mut at = range.start;
    while at < range.end {
        let mut strides = view.strides(at..range.end, 1);
        if data.contiguous().is_none() || strides[0].count > 1 || strides[0].len < WORTH_A_CALL.min(range.end - at) {
            strides = view.strides(at..range.end.min(at + STAGE), MOST_STRIDES);
        }
        let len = strides.iter().map(Stride::bytes).sum();
        let done = each(&strides, data.slice(at - range.start, len))?;
        at += done;
        if done < len {
            break;
        }
    }
    Ok(at - range.start)
}

/// Each run's place in the file, and its part of the `packed` data.
fn runs(strides: &[Stride], packed: &Buffer) -> impl Iterator<Item = (u64, Buffer)> {
    let places = strides.iter().flat_map(|stride| stride.offsets().map(|offset| (offset as u64, stride.len)));
    places.scan(0, |at, (offset, len)| Some((offset, packed.slice(std::mem::replace(at, *at + len), len))))
}

pub fn write(disk: &Disk, view: &View, range: Range<usize>, data: &Buffer) -> Result<usize> {
    in_parts(view, range, data, |strides, part| {
        let copy = part.contiguous().is_none().then(|| Scratch::copy_of(&part));
        part.confirm()?;
        let packed = copy.as_ref().map_or(part, Scratch::view);
        runs(strides, &packed).try_for_each(|(offset, run)| disk.write(offset, &run)).map(|()| packed.len())
    })
}

/// Stops at the end of the file, and returns the bytes read.
pub fn read(disk: &Disk, view: &View, range: Range<usize>, room: &Buffer) -> Result<usize> {
    in_parts(view, range, room, |strides, part| {
        let (span, calls) = (Stride::span_of(strides).unwrap_or(0..0), strides.iter().map(|s| s.count).sum::<usize>());
        if view.is_ascending && calls > 1 && span.len() - part.len() < calls * WORTH_A_CALL {
            return sieve(disk, strides, &part);
        }
        let stage = part.contiguous().is_none().then(|| Scratch::new(part.len()));
        let (packed, mut done) = (stage.as_ref().map_or(part.clone(), Scratch::view), 0);
        for (offset, run) in runs(strides, &packed) {
            let read = disk.read(offset, &run)?;
            done += read;
            if read < run.len() {
                break;
            }
        }
        stage.inspect(|stage| part.write(0, &stage.view().slice(0, done)));
        Ok(done)
    })
}

/// Reads the gaps between ascending `strides` too, and leaves them out afterwards.
fn sieve(disk: &Disk, strides: &[Stride], room: &Buffer) -> Result<usize> {
    let span = Stride::span_of(strides).unwrap_or(0..0);
    let (stage, mut done) = (Scratch::new(span.len().min(STAGE)), 0);
    for start in span.clone().step_by(STAGE) {
        let stage = stage.view().slice(0, STAGE.min(span.end.abs_diff(start)));
        let read = disk.read(start as u64, &stage)?;
        let wanted =
            stage.select(start, &Stride::clip(strides, start..start + read as isize)).expect("they were clipped");
        room.write(done, &wanted);
        done += wanted.len();
        if read < stage.len() {
            break;
        }
    }
    Ok(done)
}
