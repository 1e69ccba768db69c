"""Usage: proxy.py SOCKET CODE. Runs CODE in a fork of the server, and exits with its exit status."""

import marshal
import os
import socket
import sys

if __name__ == "__main__":
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(sys.argv[1])
    socket.send_fds(connection, [b"\0"], [0, 1, 2])
    connection.sendall(marshal.dumps((sys.argv[2], dict(os.environ), os.sched_getaffinity(0))))
    exit_status = int(connection.recv(16) or 1)
    if exit_status < 0:
        os.kill(os.getpid(), -exit_status)
    sys.exit(exit_status)
