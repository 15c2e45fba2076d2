"""The journal: a stream of records for each run and the instance's own state, on one of three stores."""
