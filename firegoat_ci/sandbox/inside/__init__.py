"""The supervisor: process 1 of every sandbox, which relays its network and starts its processes.

It runs on an interpreter of its own (see `sandbox.runtime`) and starts once a rollout, so it imports
little: the standard library only, and the C half of a module where the Python half is slow to load.
"""
