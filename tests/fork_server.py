"""Pythons that import some modules once, and then fork for each program that they are asked to run.

Importing pytest or the gate takes most of a short run. A fork has its own folder, variables and standard streams, as a
new process would. It shares what Python reads as it starts, such as the hash seed, so each such start has a server of
its own. A dispatcher starts them as they are needed, and hands each request to the right one.

They all run this file as a script, so that no package named `tests` is loaded in their forks.
"""

import contextlib
import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

_started = []


def start(*args, env=None):
    """Start the dispatcher, or given code a server, and return the line to it. It ends once nobody holds that."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv, root = [sys.executable, __file__, *args], Path(__file__).parent.parent
        _started.append(subprocess.Popen(argv, cwd=root, env=env, stdin=theirs, stdout=subprocess.DEVNULL))
    return ours


class Fork:
    """Like a `Popen` of `python -c CODE ARGS`. Each of the three `streams` is an open file.

    `server` is the code that the server runs beforehand, and the variables that it starts with. The fork's code finds
    its own line to the dispatcher in `DISPATCHER`.
    """

    def __init__(self, dispatcher, server, code, args, cwd, env, streams):
        self.returncode = None
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = [each.fileno() for each in (theirs, dispatcher, *streams)]
            socket.send_fds(dispatcher, [pickle.dumps(server)], descriptors)
        with ours:
            ours.sendall(pickle.dumps((code, list(args), str(cwd), dict(env))))
            replies = ours.makefile()
        self.pid = int(replies.readline())
        self._waiter = threading.Thread(target=self._await_status, args=[replies], daemon=True)
        self._waiter.start()

    def _await_status(self, replies):
        with replies:
            self.returncode = int(replies.readline() or -signal.SIGKILL)

    def poll(self):
        return self.returncode

    def wait(self):
        self._waiter.join()
        return self.returncode

    def kill(self):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _requests(line):
    """Yields each request's server and descriptors, and closes those as it goes on."""
    while (request := socket.recv_fds(line, 1 << 17, 5))[0]:
        yield request[:2]
        for descriptor in request[1]:
            os.close(descriptor)


def _dispatch(line):
    @cache
    def server(code, variables):
        return start(code, env=dict(variables))

    for wanted, descriptors in _requests(line):
        socket.send_fds(server(*pickle.loads(wanted)), [b"."], descriptors)


def _serve(requests, preparation):
    """Returns only in a fork, with the code that it is to run and its globals."""
    exec(preparation, {})
    gc.collect()
    gc.freeze()
    signal.signal(signal.SIGCHLD, _reap)
    with requests:
        descriptors = next((descriptors for _, descriptors in _requests(requests) if not os.fork()), None)
    if not descriptors:
        os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, dispatcher, *streams = descriptors
    os.set_inheritable(dispatcher, False)
    with open(line, "rb") as orders:
        code, args, cwd, env = pickle.load(orders)
        if pid := os.fork():  # Only a parent can learn an exit status, so this one stays to pass it on.
            try:
                os.write(line, b"%d\n" % pid)
                os.write(line, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            finally:
                os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv, tempfile.tempdir = ["-c", *args], None
    return code, {"DISPATCHER": dispatcher}


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    if sys.argv[1:]:
        exec(*_serve(socket.socket(fileno=os.dup(0)), sys.argv[1]))
    else:
        _dispatch(socket.socket(fileno=0))
