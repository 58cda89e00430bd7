"""A TCP balancer on loopback, which can also lose or hold back what its servers send."""

import contextlib
import itertools
import socket
import threading


class Relay:
    def __init__(self, *servers):
        self._servers = itertools.cycle(servers)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        self.connections = 0
        # Called with each piece that a server sends. It returns False to cut every connection.
        self.on_reply = lambda data: True
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        while self._sockets:
            with contextlib.suppress(OSError, IndexError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def cut_once(self, condition):
        """Loses the first piece for which the condition holds."""

        def on_reply(data):
            if not condition(data):
                return True
            self.on_reply = lambda data: True
            return False

        self.on_reply = on_reply

    def cut_after(self, count):
        sizes = []
        self.cut_once(lambda data: sizes.append(len(data)) or sum(sizes) > count)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                host, port = next(self._servers).address.split(":")
                far = socket.create_connection((host, int(port)))
                self.connections += 1
                self._sockets += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_reply and not self.on_reply(data):
                    return self.cut()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
