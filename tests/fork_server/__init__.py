"""A fork server that spares each model process of a parallel test run the 7 s import of torch.

`ProcessGroup` starts `proxy` instead of the worker. The proxy passes its standard streams and environment to
`server`, which forks the worker. The two processes exit together, so tests may list, kill and wait for the
proxy as if it were the worker. Ultralytics and `studio` are imported after the fork, as in a normal start.
"""
