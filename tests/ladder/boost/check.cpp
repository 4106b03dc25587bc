// Serialized nonblocking messages round a ring, and a reduction of the user's own.
#include <boost/mpi.hpp>
#include <boost/serialization/string.hpp>
#include <iostream>

namespace mpi = boost::mpi;

struct Add {
    int operator()(int a, int b) const { return a + b; }
};

int main(int argc, char **argv) {
    mpi::environment environment(argc, argv);
    mpi::communicator world;
    int ranks = world.size(), next = (world.rank() + 1) % ranks, previous = (world.rank() + ranks - 1) % ranks;
    std::string sent = std::to_string(world.rank()), received;
    mpi::request requests[] = {world.isend(next, 0, sent), world.irecv(previous, 0, received)};
    mpi::wait_all(requests, requests + 2);
    int right = mpi::all_reduce(world, int(received == std::to_string(previous)), Add());
    if (world.rank() == 0) std::cout << (right == ranks ? "OK" : "FAIL") << " ranks " << ranks << "\n";
    return right != ranks;
}
