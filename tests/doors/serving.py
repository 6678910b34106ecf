"""An aiohttp server on loopback, for the fakes that have a WebSocket."""

import contextlib

from aiohttp import web


class Refusal(Exception):
    def __init__(self, response):
        self.response = response


@web.middleware
async def _refusing(request, handler):
    try:
        return await handler(request)
    except Refusal as refusal:
        return refusal.response


@contextlib.asynccontextmanager
async def served(routes):
    app = web.Application(middlewares=[_refusing], client_max_size=64 * 2**20)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
