"""What runs: the committer, the scheduler, attempts and the outbox."""
