"""A fit for people to read: its summary, tables and plots."""
