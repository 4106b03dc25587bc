use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI is started once");
    let (world, mut sum) = (universe.world(), 0);
    world.all_reduce_into(&(world.rank() + 1), &mut sum, SystemOperation::sum());
    assert_eq!(sum, world.size() * (world.size() + 1) / 2);
    if world.rank() == 0 {
        println!("OK ranks {}", world.size());
    }
}
