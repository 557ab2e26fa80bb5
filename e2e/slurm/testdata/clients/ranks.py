"""Says how many ranks mpirun has started, and on how many nodes."""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
# Open MPI starts each rank from the daemon of its node.
daemons = world.gather(os.getppid())
total = world.allreduce(world.rank)
if daemons is not None:
    print(f"{world.size} ranks on {len(set(daemons))} nodes: sum {total}")
