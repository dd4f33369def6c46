"""The files under docker/, run as plain processes."""
