//! The stream's two halves against each other, and the reading half against hostile bytes.

use std::io::{IoSlice, IoSliceMut};

use fastrand::Rng;

use super::output::Output;
use super::*;

#[allow(unsafe_code)]
fn view(bytes: &mut [u8]) -> Buffer {
    // SAFETY: each test is done with its views before it reads or drops the bytes.
    unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) }
}

/// The stream of some frames and puts, written in pieces of any size. Frame `n` has `n` as its first word.
fn stream(random: &mut Rng, pattern: &mut [u8], frames: u64, puts: u64) -> Vec<u8> {
    let (mut output, mut wire, mut room) = (Output::new(), Vec::<u8>::new(), random.fork());
    let mut sink = |parts: &[IoSlice<'_>]| {
        let before = wire.len();
        parts.iter().for_each(|part| wire.extend_from_slice(part));
        let most = [0, 40, 5000, 3_000_000][room.usize(..4)];
        wire.truncate(before + room.usize(..=most));
        Some(wire.len() - before).filter(|&len| len > 0).ok_or(io::ErrorKind::WouldBlock.into())
    };
    for number in 0..frames {
        let most = [0, 40, 2000, LONGEST_PAYLOAD][random.usize(..4)].min(pattern.len());
        let (header, payload) =
            (Header { kind: 1, words: [number, 0, 0] }, view(&mut pattern[..random.usize(..=most)]));
        if random.bool() {
            output.hold(header, &payload)
        } else {
            output.send(header, &payload, &mut sink)
        }
        if number < puts {
            output.put([number, 0], view(pattern), Header { kind: 2, words: [number, 0, 0] });
        }
    }
    while !output.is_empty() {
        output.flush(&mut sink);
    }
    assert!(output.done.iter().map(|words| words[0]).eq(0..puts));
    wire
}

/// Reads `wire` in pieces of any size, until it ends or is refused.
fn read(random: &mut Rng, input: &mut Input, mut wire: &[u8], mut on_frame: impl FnMut(Frame)) -> io::Result<()> {
    let mut pool = Pool::new();
    while !wire.is_empty() {
        let most = [20, 5000, 3_000_000][random.usize(..3)];
        let mut available = &wire[..random.usize(1..=most).min(wire.len())];
        input.fill(&mut pool, |parts: &mut [IoSliceMut<'_>]| {
            available.read_vectored(parts).inspect(|&len| wire = &wire[len..])
        })?;
        while let Some(frame) = input.peek(&mut pool)? {
            on_frame(frame);
            input.release(frame);
        }
    }
    Ok(())
}

#[test]
fn frames_and_puts_survive_any_cutting_of_the_stream() {
    for seed in 0..20 {
        let (mut random, mut pattern) = (Rng::with_seed(seed), vec![0; 2_500_000]);
        random.fill(&mut pattern);
        let (wire, mut input) = (stream(&mut random, &mut pattern, 60, 2), Input::new(0));
        let mut rooms = vec![vec![0; pattern.len()]; 2];
        input.landings.extend((0..).zip(rooms.iter_mut().map(|room| view(room))));
        let (landings, mut next) = (input.landings.clone(), [0; 3]);
        let check = |frame: Frame| {
            let (Header { kind, words: [number, ..] }, payload) = (frame.header(), frame.payload().to_vec());
            assert!(number == next[kind as usize] && payload == pattern[..payload.len()]);
            assert!(kind == 1 || number < next[1] && landings[&number].to_vec() == pattern);
            next[kind as usize] += 1;
        };
        read(&mut random, &mut input, &wire, check).unwrap();
        assert_eq!(next, [0, 60, 2]);
    }
}

#[test]
fn mangled_streams_never_write_outside_a_landing() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..20_000 {
        let mut random = Rng::with_seed(seed);
        let (mut wire, mut input, mut memory) = (stream(&mut random, &mut [7; 50], 6, 3), Input::new(0), [0; 150]);
        for _ in 0..random.usize(1..6) {
            let (at, any) = (random.usize(..wire.len()), random.u8(..));
            match random.u8(..3) {
                0 => wire[at] = [any, PIECE, PART, 0xff, 0][random.usize(..5)],
                1 => wire.insert(at, any),
                _ => drop(wire.splice(at..(at + 8).min(wire.len()), (u64::MAX - u64::from(any)).to_ne_bytes())),
            }
        }
        input.landings.extend((0..3).map(|landing| (landing, view(&mut memory[50..100]))));
        let check = |frame: Frame| assert!(frame.header().kind < RESERVED_KINDS && frame.payload().len() <= wire.len());
        *if read(&mut random, &mut input, &wire, check).is_ok() { &mut accepted } else { &mut refused } += 1;
        assert!(memory[..50] == [0; 50] && memory[100..] == [0; 50]);
    }
    assert!(refused > 1000 && accepted > 1000, "{refused} and {accepted}");
}
