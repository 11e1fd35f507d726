"""The one-call interface, which the command line is built on."""
