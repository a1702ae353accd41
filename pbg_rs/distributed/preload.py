"""What a rank's fork server imports first, so that torch loads faster there."""

from pbg_rs.collector import relax_collector

relax_collector()
