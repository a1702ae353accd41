"""What `pbg-rs launch` runs for each rank: python -m MODULE PBGS_MODULE ARGUMENTS."""

import importlib
import os
import sys

from pbg_rs.collector import relax_collector

if __name__ == "__main__":
    relax_collector()  # before torch loads, which then takes a third less time
    from pbg_rs.distributed.servers import exit_after

    # The launcher holds the other end of stdin, so a rank cannot outlive it.
    exit_after(lambda: os.read(0, 1))
    importlib.import_module(sys.argv.pop(1)).main()
