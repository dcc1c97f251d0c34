"""One module for each subcommand of `pombo`, which names it `command`."""
