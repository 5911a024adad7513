"""What every page is built from: lists and records, actions, tables and timelines."""
