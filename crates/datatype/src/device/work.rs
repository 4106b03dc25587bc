//! Copies and reductions of which some operand is on a device. Each is done when it returns.

use super::cuda::Queue;
use super::kit::{Kit, WORKSPACE};
use super::ptx::{Program, STRIDE_WORDS};
use super::{Paths, Residence, Result};
use crate::{Buffer, Kernel, Stride};

/// Shorter data is not worth a kernel's launch.
const LEAST_FOR_KERNEL: usize = 32 << 10;
/// What passes through the host does so in parts of this length.
const STAGE: usize = 1 << 20;
const MOST_STRIDES: usize = 4096;
const TABLE_BYTES: usize = MOST_STRIDES * STRIDE_WORDS * 8;
const WARP: usize = 32;
const MOST_THREADS: usize = 256;
/// Enough to fill any GPU.
const MOST_BLOCKS: usize = 4096;

/// Where each part of `len` bytes starts, and its length.
fn parts(len: usize, longest: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(longest).map(move |at| (at, longest.min(len - at)))
}

/// The blocks and threads for `rows` of about so many values.
fn grid(values: usize, rows: usize) -> [usize; 3] {
    let threads = values.next_multiple_of(WARP).clamp(WARP, MOST_THREADS);
    [values.div_ceil(threads).clamp(1, MOST_BLOCKS), rows, threads]
}

fn kit_for_kernels(residence: &Residence, len: usize) -> Option<&'static Kit> {
    (len >= LEAST_FOR_KERNEL).then(|| Kit::for_paths(Paths::Kernels, residence))?
}

/// Both are equally long, and not empty.
pub fn copy(source: &Buffer, target: &Buffer) {
    // The packed side must be one that the other's device can reach.
    let suits = |&(spread, packed, _): &(&Buffer, &Buffer, bool)| {
        let (Some(residence), Some(_)) = (spread.residence(), packed.address()) else { return false };
        !packed.is_on_device() || spread.address().is_some() || residence.is_beside(packed)
    };
    let Some((spread, packed, packs)) = [(target, source, false), (source, target, true)].into_iter().find(suits)
    else {
        return copy_through_host(source, target);
    };
    let residence = spread.residence().expect("it suits");
    match residence.note(residence.enter().and_then(|queue| transfer(&queue, spread, packed, packs))) {
        Some(true) => {}
        Some(false) => copy_through_host(source, target),
        // SAFETY: the target's bytes, which callers take to be initialised from now on.
        None => target.contiguous().into_iter().for_each(|start| unsafe { start.write_bytes(0, target.len()) }),
    }
}

fn copy_through_host(source: &Buffer, target: &Buffer) {
    Buffer::with_stage(STAGE.min(source.len()), |stage| {
        for (at, len) in parts(source.len(), STAGE) {
            source.read(at, &stage.slice(0, len));
            target.write(at, &stage.slice(0, len));
        }
    });
}

/// Copies between memory on the queue's device and its `packed` form, which has no gaps. Says whether it could.
fn transfer(queue: &Queue, spread: &Buffer, packed: &Buffer, packs: bool) -> Result<bool> {
    let (residence, address) = (spread.residence().expect("it is on a device"), address_of(packed));
    let kit = spread.address().is_none().then(|| kit_for_kernels(residence, spread.len())).flatten();
    let workspace = kit.and_then(|kit| Some((kit, kit.workspace(queue)?)));
    let started = match &workspace {
        Some((kit, workspace)) => start_kernels(queue, kit, **workspace, spread, packed, packs),
        // Within a device, the driver may refuse rows.
        None if spread.address().is_none() && packed.is_on_device() => return Ok(false),
        None => each_batch(spread, usize::MAX, |strides, mut at| {
            for stride in strides {
                start_stride(queue, *stride, address + at, packs, residence.is_whole)?;
                at += stride.bytes();
            }
            Ok(())
        }),
    };
    queue.finish(started).map(|()| true)
}

fn address_of(dense: &Buffer) -> usize {
    dense.address().expect("it has no gaps") as usize
}

/// Visits the strides of up to `longest` bytes at a time, with the packed bytes before them. Offsets are addresses.
fn each_batch(buffer: &Buffer, longest: usize, mut visit: impl FnMut(&[Stride], usize) -> Result<()>) -> Result<()> {
    let mut at = 0;
    while at < buffer.len() {
        let strides = buffer.strides_in(at..at + longest.min(buffer.len() - at), MOST_STRIDES);
        visit(&strides, at)?;
        at += strides.iter().map(Stride::bytes).sum::<usize>();
    }
    Ok(())
}

fn start_run(queue: &Queue, spread: usize, packed: usize, len: usize, packs: bool) -> Result<()> {
    // SAFETY: each is a part of a buffer or of the workspace, and the caller waits for the queue.
    unsafe { if packs { queue.copy(spread, packed, len) } else { queue.copy(packed, spread, len) } }
}

fn start_stride(queue: &Queue, stride: Stride, packed: usize, packs: bool, is_on_one_device: bool) -> Result<()> {
    if is_on_one_device && Queue::is_rows(&stride) {
        // SAFETY: as in `start_run`.
        return unsafe { queue.copy_rows(stride, packed, packs) };
    }
    let mut runs = stride.offsets().zip((packed..).step_by(stride.len));
    runs.try_for_each(|(run, packed)| start_run(queue, run as usize, packed, stride.len, packs))
}

/// Data that is packed on the host passes through the workspace, behind the table.
fn start_kernels(
    queue: &Queue,
    kit: &Kit,
    workspace: usize,
    spread: &Buffer,
    packed: &Buffer,
    packs: bool,
) -> Result<()> {
    let is_direct = packed.is_on_device();
    each_batch(spread, if is_direct { usize::MAX } else { WORKSPACE - TABLE_BYTES }, |strides, at| {
        let (mut table, mut len) = (Vec::<[usize; STRIDE_WORDS]>::new(), 0);
        for stride in strides {
            table.push([stride.offset as usize, stride.len, stride.step as usize, stride.bytes(), len]);
            len += stride.bytes();
        }
        let given = address_of(packed) + at;
        let near = if is_direct { given } else { workspace + TABLE_BYTES };
        let width = 1 << table.as_flattened().iter().fold(near | 8, |bits, word| bits | word).trailing_zeros();
        let function = kit.function(queue, Program::Move { width, packs })?;
        let start = || {
            start_run(queue, workspace, table.as_ptr() as usize, size_of_val(&table[..]), false)?;
            if !is_direct && !packs {
                start_run(queue, near, given, len, false)?;
            }
            // SAFETY: the table describes a part of one buffer, and `near` has that many bytes.
            unsafe { queue.launch(function, grid(len / width / table.len(), table.len()), [workspace, near]) }?;
            if !is_direct && packs { start_run(queue, near, given, len, true) } else { Ok(()) }
        };
        queue.finish(start())
    })
}

impl Kernel {
    /// What the device that has `operand` would do the reduction with, if it can and may.
    fn means_beside(self, operand: &Buffer) -> Option<(&Residence, &'static Kit, Program)> {
        let (residence, program) = (operand.residence()?, Program::reduction(self.op(), self.number()?)?);
        operand.address().filter(|start| start.addr().is_multiple_of(self.width()))?;
        Some((residence, kit_for_kernels(residence, operand.len())?, program))
    }

    pub fn runs_beside(self, operand: &Buffer) -> bool {
        self.means_beside(operand).is_some()
    }
}

/// Sets `out` to `left op right` on its own device, and says whether it has. Operands from elsewhere pass through the
/// workspace, half of which is for each.
pub fn reduce(kernel: Kernel, operands: [&Buffer; 2], out: &Buffer) -> bool {
    let have_no_gaps = operands.iter().all(|operand| operand.address().is_some());
    let Some((residence, kit, program)) = kernel.means_beside(out).filter(|_| have_no_gaps) else { return false };
    let is_near = operands.map(|operand| residence.is_beside(operand) && kernel.runs_beside(operand));
    let run = |queue: Queue| {
        let Some(workspace) = kit.workspace(&queue) else { return Ok(false) };
        let function = kit.function(&queue, program)?;
        let start = |(at, len)| {
            let place = |side: usize| {
                let (given, near) = (address_of(operands[side]) + at, *workspace + side * WORKSPACE / 2);
                if is_near[side] { Ok(given) } else { start_run(&queue, near, given, len, false).map(|()| near) }
            };
            let arguments = [place(0)?, place(1)?, address_of(out) + at, len];
            // SAFETY: each has that many bytes on this device, and is aligned.
            unsafe { queue.launch(function, grid(len / kernel.width(), 1), arguments) }
        };
        let longest = if is_near == [true; 2] { out.len() } else { WORKSPACE / 2 };
        queue.finish(parts(out.len(), longest).try_for_each(start)).map(|()| true)
    };
    residence.note(residence.enter().and_then(run)).unwrap_or(true)
}
