"""The logs of other evaluation tools, read as experiments. There is a module for each tool."""
