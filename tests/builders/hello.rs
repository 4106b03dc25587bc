use mpi::traits::Communicator;

fn main() {
    let universe = mpi::initialize().expect("it is initialized once");
    println!("{} of {}", universe.world().rank(), universe.world().size());
}
