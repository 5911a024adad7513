"""Trials of the promise "never twice, never lost": a seeded simulation, and chaos on a running stack."""
