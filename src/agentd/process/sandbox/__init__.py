"""The sandbox: what a program and all that it starts may read, write, signal and connect to. It needs no privilege.

Landlock holds files, signals and TCP ports. A seccomp filter holds the kinds of socket. For a list of hosts, a warden
process outside the sandbox makes every socket, and runs a proxy. `enter.py` puts them together.
"""
