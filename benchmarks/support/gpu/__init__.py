"""The parts of `gpu.check`. Each module has a function `run_check(setup, *arguments)`."""
