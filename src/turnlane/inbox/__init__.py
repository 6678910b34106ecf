"""`Inbox`, with its commands and its reads, and the `Port` through which a door uses them."""
