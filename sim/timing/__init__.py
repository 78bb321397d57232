"""What a schedule costs: cycles and memory traffic."""
