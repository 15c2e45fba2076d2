"""`agentd stack`: the services of a project, run by the dev daemon.

A command reads the project's files into a `Plan`. The daemon is sent that, and reads no manifest itself.
"""
