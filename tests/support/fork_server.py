"""Runs a `cutonce` command in a fork of a process that has imported the product, which is most of a command's cost.

`serve FD` imports, and then forks for each connection to that socket until its own input closes.
`run SOCKET SCRIPT ARGS...` stands in for `python -P SCRIPT ARGS...`: it gives the fork its arguments, environment,
folder and streams, and ends as the fork does.
"""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys

PRELOADED = """
    cutonce.backends.launcher cutonce.cli cutonce.cli.terminal cutonce.ledger.postgresql cutonce.ledger.sqlite
    cutonce.policy.loading cutonce.proxy.proxy
""".split()


def run(address, *argv):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(marshal.dumps((argv, dict(os.environ), os.getcwd())))
        code = int(server.recv(16))
    if code < 0:
        os.kill(os.getpid(), -code)
    sys.exit(code)


def serve(descriptor):
    """Returns only in a fork that is ready to be the command."""
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # Or each fork's collector would copy the whole heap.
    with socket.socket(fileno=int(descriptor)) as listener:
        client = fork_for_each_client(listener)
    with client, client.makefile("rb") as request:
        streams = socket.recv_fds(client, 1, 3)[1]
        argv, environment, folder = marshal.load(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv[:] = argv


def fork_for_each_client(listener):
    """Returns in each fork, with its client. The server stays, and tells each client how its fork ended."""
    clients = {}
    while True:
        ready = select.select([0, listener], [], [], 0.01 if clients else None)[0]
        if 0 in ready:
            for pid in clients:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        if listener in ready:
            client = listener.accept()[0]
            if not (pid := os.fork()):
                for other in clients.values():
                    other.close()
                return client
            clients[pid] = client
        for pid, client in list(clients.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            try:
                client.send(b"%d\n" % os.waitstatus_to_exitcode(status) if ended else b"")
            except ConnectionError:  # The test gave up on it.
                if not ended:
                    os.kill(pid, signal.SIGKILL)
            if ended:
                clients.pop(pid).close()


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
    runpy.run_path(sys.argv[0], run_name="__main__")
