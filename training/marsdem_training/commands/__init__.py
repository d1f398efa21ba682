"""The subcommands of ``marsdem-train``, one a module."""
