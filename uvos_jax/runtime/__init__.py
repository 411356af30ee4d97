"""How all networks are run on this machine: precision, compiler options, batches and threads."""
