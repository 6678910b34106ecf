from tests.http.conftest import chat, client, server

__all__ = ["chat", "client", "server"]
