use std::{fs, io};

use tutti_mpi::{ErrorKind, File, test};

use crate::{Sample, assert_refused, sample};

#[test]
fn blocks_of_an_array_are_written_and_read_together() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [b'?'; 100]).unwrap();
    let path = file.path().to_owned();
    test(4, move |world| {
        let ([row, column], mut file) = (world.grid([2, 2], [false; 2])?.place(), File::create(world, &path)?);
        file.write_ordered(&[b'0' + world.rank() as u8])?;
        file.view_block::<u8>(4, &[(4, 2 * row..2 * row + 2), (4, 2 * column..2 * column + 2)])?;
        let (own, mut room) = ([b'a' + world.rank() as u8; 4], [0; 4]);
        file.write_at_all(&own, 0)?;
        file.sync()?;
        assert_eq!((file.read_at_all(&mut room, 0)?, room, file.size()?), (4, own, 20));
        file.view_block::<u8>(18, &[])?;
        assert_eq!((file.read_at(&mut room, 0)?, &room[..2]), (2, &b"dd"[..]));
        Ok(())
    });
    assert_eq!(fs::read_to_string(file).unwrap(), "0123aabbaabbccddccdd");
}

#[test]
fn structs_are_stored_packed_without_waiting() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    test(2, move |world| {
        let (rank, file) = (world.rank(), File::edit(world, &path)?);
        let data = [sample(rank)];
        file.scope(|start| start.write_at(&data, 13 * rank as u64).map(std::mem::forget))?;
        file.write_at(&[sample(2 + rank)], 26 + 13 * rank as u64)?;
        file.close()?;
        let file = File::open(world, &path)?;
        let (room, count) = pollster::block_on(file.start().read_at([Sample::default(); 5], 0)?)?;
        assert_eq!(room[..count], [0, 1, 2, 3].map(sample));
        assert_refused(file.start().write_at(data, 0), ErrorKind::Argument, "MPI_MODE_RDONLY");
        Ok(())
    });
}

#[test]
fn a_collective_call_on_a_file_fails_on_all_ranks() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("data");
    test(2, move |world| {
        assert_refused(File::open(world, &path), ErrorKind::Io(io::ErrorKind::NotFound), "data");
        let mut file = File::create(world, &path)?;
        let viewed = file.view_block::<u8>(0, &[(4, 0..4 + world.rank())]);
        assert_refused(viewed, ErrorKind::Argument, ["rank 1", "axes[0] is (4, 0..5)"][world.rank()]);
        assert_refused(file.set_size(world.rank() as u64), ErrorKind::Mismatch, "size");
        assert_refused(file.set_size(u64::MAX), ErrorKind::Io(io::ErrorKind::InvalidInput), "resize");
        Ok(())
    });
}
