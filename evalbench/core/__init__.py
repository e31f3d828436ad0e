"""The values that every other layer shares. Nothing here reads or writes a file or a socket."""
