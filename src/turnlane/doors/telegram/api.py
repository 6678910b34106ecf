"""Calls to the Bot API. The token is part of every URL, so no URL leaves this file."""

import asyncio
import json
import logging
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

DOWNLOAD_BYTES = 20 * 1024 * 1024
CALL_S = 30.0
TRANSFER_S = 120.0


class ApiError(Exception):
    """A call that failed. `code` is Telegram's, or 0 when no usable answer came."""

    def __init__(self, code: int, description: str, parameters: object = None) -> None:
        super().__init__(f"{description} ({code})" if code else description)
        self.code = code
        self.retry_after = _whole_number(parameters, "retry_after")
        self.moved_to = _whole_number(parameters, "migrate_to_chat_id")

    @property
    def permanent(self) -> bool:
        """Whether the request itself is at fault, rather than the token, the pace or the line."""
        return self.code in (400, 403, 413)


def _whole_number(parameters: object, name: str) -> int | None:
    value = parameters.get(name) if isinstance(parameters, dict) else None
    return value if isinstance(value, int) else None


class BotApi:
    """One bot's connections, open for the length of an `async with`."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        # Each call has one deadline for the whole exchange, which httpx's timeouts do not give.
        self._http = httpx.AsyncClient(timeout=None)

    async def __aenter__(self) -> Self:
        logging.getLogger("httpx").addFilter(self._redact_record)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._http.aclose()
        finally:
            logging.getLogger("httpx").removeFilter(self._redact_record)

    async def call(self, method: str, **fields: Any) -> Any:
        """The result of `method`. Fields that are `None` are left out. Raises `ApiError`."""
        body = {name: value for name, value in fields.items() if value is not None}
        return await self._post(method, CALL_S + body.get("timeout", 0), json=body)

    async def upload(self, kind: str, file: tuple[str, bytes, str], **fields: Any) -> None:
        """Send a name, bytes and media type as a `photo` or a `document`. Raises `ApiError`."""
        form = {name: json.dumps(value) for name, value in fields.items() if value is not None}
        await self._post(f"send{kind.title()}", TRANSFER_S, data=form, files={kind: file})

    async def download(self, file_id: str) -> bytes:
        """A file's bytes. Raises `ApiError`."""
        file = await self.call("getFile", file_id=file_id)
        path = file.get("file_path") if isinstance(file, dict) else None
        if not isinstance(path, str):
            raise ApiError(400, "Telegram does not offer the file for download")
        if path.startswith("/"):
            return await asyncio.to_thread(self._read_local, Path(path))
        url = f"{self._url}/file/bot{self._token}/{quote(path)}"
        data = bytearray()
        try:
            async with asyncio.timeout(TRANSFER_S), self._http.stream("GET", url) as response:
                if response.status_code != 200:
                    raise ApiError(response.status_code, "Telegram did not send the file")
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > DOWNLOAD_BYTES:
                        raise ApiError(413, "The file is too big")
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._unreachable(error) from None
        return bytes(data)

    def _read_local(self, path: Path) -> bytes:
        """A server in local mode serves no files. It names one in the bot's folder on its disk."""
        bot = self._token.partition(":")[0]
        if ".." in path.parts or not any(part.startswith(bot) for part in path.parent.parts):
            raise ApiError(400, "The Bot API server names a file outside the bot's folder")
        try:
            with path.open("rb") as file:
                data = file.read(DOWNLOAD_BYTES + 1)
        except OSError as error:
            advice = "Give this process the Bot API server's folder, at the same path"
            raise ApiError(400, f"{error.strerror}. {advice}") from None
        if len(data) > DOWNLOAD_BYTES:
            raise ApiError(413, "The file is too big")
        return data

    async def _post(self, method: str, seconds: float, **content: Any) -> Any:
        try:
            async with asyncio.timeout(seconds):
                url = f"{self._url}/bot{self._token}/{method}"
                response = await self._http.post(url, **content)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._unreachable(error) from None
        try:
            # The standard parser takes a lone surrogate, so one such text cannot fail a batch.
            answer = json.loads(response.content.decode(errors="replace"))
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict) or "ok" not in answer:
            raise ApiError(0, f"The answer (HTTP {response.status_code}) is not the Bot API's")
        if answer["ok"]:
            return answer.get("result")
        code = _whole_number(answer, "error_code") or response.status_code
        description = self._redact(str(answer.get("description")))[:200]
        raise ApiError(code, description, answer.get("parameters"))

    def _unreachable(self, error: Exception) -> ApiError:
        return ApiError(0, self._redact(f"{type(error).__name__}: {error}".rstrip(": ")))

    def _redact(self, text: str) -> str:
        return text.replace(self._token, "<token>").replace(quote(self._token), "<token>")

    def _redact_record(self, record: logging.LogRecord) -> bool:
        """httpx logs each request's URL at INFO."""
        if self._token in (line := record.getMessage()):
            record.msg, record.args = self._redact(line), None
        return True
