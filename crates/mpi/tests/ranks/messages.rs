use tutti_mpi::{Any, Data, ErrorKind, test};

use crate::{LONG, Sample, assert_refused, ring, sample};

#[test]
fn short_and_long_slices_of_structs_go_round_a_ring() {
    test(3, |world| {
        let (next, previous) = ring(world);
        for len in [0, 1, 5, LONG / 8] {
            let of = |rank: usize| (rank..rank + len).map(sample).collect::<Vec<_>>();
            let mut room = vec![Sample::default(); len + 1];
            let status = world.send_recv(&of(world.rank()), next, &mut room, Any, 4)?;
            assert_eq!((status.source, status.tag, status.count), (Some(previous), 4, len));
            assert_eq!(room, [of(previous), vec![Sample::default()]].concat());
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn fields_travel_in_the_order_of_their_declaration_with_no_padding() {
    #[derive(Clone, Copy, Data)]
    struct Reordered(u8, u16, u8);

    #[derive(Clone, Copy, Data)]
    struct Nested<T, const N: usize> {
        first: T,
        rest: [(u8, T); N],
    }

    test(1, |world| {
        world.send(&[Reordered(1, 0x0302, 4), Reordered(5, 0x0706, 8)], 0, 0)?;
        world.send(&[Nested { first: 0x0201u16, rest: [(3, 0x0504), (6, 0x0807)] }], 0, 0)?;
        world.send(&[Nested { first: 0x0403_0201u32, rest: [(5, 6)] }], 0, 0)?;
        for expected in [&[1, 2, 3, 4, 5, 6, 7, 8][..], &[1, 2, 3, 4, 5, 6, 7, 8], &[1, 2, 3, 4, 5, 6, 0, 0, 0]] {
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0, expected);
        }
        Ok(())
    });
}

#[test]
fn a_probe_describes_a_message_and_leaves_it() {
    test(2, |world| {
        if world.rank() == 0 {
            return Ok(world.send(&vec![7u32; LONG], 1, 9)?);
        }
        let status = world.probe(Any, Any)?;
        assert_eq!((status.source, status.tag, status.count), (Some(0), 9, 4 * LONG));
        assert_eq!((world.try_probe(0, 9)?, world.try_probe(0, 8)?), (Some(status), None));
        assert_eq!(world.recv_vec::<u32>(0, 9)?.0, vec![7; LONG]);
        Ok(())
    });
}

#[test]
fn the_null_process_takes_and_gives_nothing() {
    test(1, |world| {
        let mut room = [5];
        let status = world.send_recv(&[1], None, &mut room, None, 0)?;
        assert_eq!((status.source, status.count, room), (None, 0, [5]));
        assert_eq!(world.recv_vec::<u8>(None, Any)?, (vec![], status));
        assert_eq!(world.start().recv(room, None, 0)?.wait()?, (room, status));
        Ok(())
    });
}

#[test]
fn an_error_names_the_rank_the_call_its_line_and_the_value() {
    test(1, |world| {
        let (error, line) = (world.send(&[1], 3, 0).unwrap_err().to_string(), line!());
        let expected = format!("Comm::send at {}:{line}: to is 3, but must be a rank from 0 to 0", file!());
        assert!(error.starts_with("rank 0 on ") && error.ends_with(&expected), "{error}");
        assert_refused(world.recv(&mut [1], 0, u32::MAX), ErrorKind::Argument, "tag is 4294967295");
        assert_refused(world.start().recv([1], 1, 0), ErrorKind::Argument, "from is 1");

        (0..3).try_for_each(|_| world.send(&[1u8, 2, 3], 0, 0))?;
        let mut room = [0u8; 3];
        assert_refused(world.recv(&mut room[..2], 0, 0), ErrorKind::Truncated, "sent 3 bytes");
        assert_eq!(room, [1, 2, 0]);
        assert_refused(world.recv_vec::<u16>(0, 0), ErrorKind::Mismatch, "each u16 has 2");
        assert_refused(world.start().recv([0u16; 4], 0, 0)?.wait(), ErrorKind::Mismatch, "each u16 has 2");
        Ok(())
    });
}

#[test]
fn threads_share_a_communicator() {
    test(2, |world| {
        let other = 1 - world.rank();
        let talk = |tag: u32| {
            for round in 0..200 {
                let mut room = [0];
                world.send_recv(&[round + tag], other, &mut room, other, tag).unwrap();
                assert_eq!(room, [round + tag]);
            }
        };
        std::thread::scope(|threads| (0..3).for_each(|tag| drop(threads.spawn(move || talk(tag)))));
        Ok(())
    });
}
