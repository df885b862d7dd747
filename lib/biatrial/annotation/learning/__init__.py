"""What Train does: plan a job, fine-tune in a process of its own, and gate the result."""
