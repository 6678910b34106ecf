"""The rules: state, a command and the time go in; writes, updates and effects come out."""
