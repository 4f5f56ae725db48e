"""Drivers of the real mix: each pushes the schedule to one contender, and works on its jobs."""
