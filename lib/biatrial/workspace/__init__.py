"""What a team stores: scans, label revisions, leases, jobs and model versions."""
