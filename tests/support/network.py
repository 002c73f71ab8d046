"""Keeps the tests from reaching any host but loopback."""


class NetworkGuard:
    allowed = False
    hosts = set()  # noqa: RUF012  (a library may swallow the refusal, so tests can look here)

    @classmethod
    def audit(cls, event, arguments):
        if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        elif event == "socket.getaddrinfo":
            host = arguments[0]
        else:
            return
        cls.hosts.add(host)
        assert cls.allowed or host in ("127.0.0.1", "::1", "localhost", None), f"reached {host}"
