"""HTTP: translation onto the service, and nothing else."""
