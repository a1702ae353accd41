"""The first import of the processes that we start: a launched rank, and a rank's fork server."""

import importlib
import os
import sys

from pbg_rs.collector import relax_collector

relax_collector()  # before torch loads, which then takes a third less time

if __name__ == "__main__":
    from pbg_rs.distributed.servers import exit_after

    # The launcher holds the other end of stdin, so a rank cannot outlive it.
    exit_after(lambda: os.read(0, 1))
    importlib.import_module(sys.argv.pop(1)).main()
