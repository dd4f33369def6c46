"""What every request passes through, in this order: observe, guard, admission."""
