"""Posts to other machines: OTLP receivers, webhooks and ntfy."""

import asyncio
import os
from contextlib import suppress
from functools import cache

import httpx2

from bridgelog import __version__

# What `post` raises when it gets no response. `TimeoutError` is an `OSError`.
SEND_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError)

_MAX_RESPONSE_BYTES = 4 * 1024 * 1024
# Loading the certificates takes longer than a request on loopback.
_tls_context = cache(httpx2.create_ssl_context)


def post(
    url: str, headers: httpx2.Headers, body: bytes, *, proxy: str | None, seconds: float
) -> tuple[httpx2.Response, bytes]:
    """Returns the response and the start of its body. Call it in a thread that has no event loop.

    `seconds` limits the whole request. httpx2's own timeouts start again with every byte, so this uses asyncio's.
    """
    return asyncio.run(_post(url, headers, body, proxy, seconds))


async def _post(
    url: str, headers: httpx2.Headers, body: bytes, proxy: str | None, seconds: float
) -> tuple[httpx2.Response, bytes]:
    deadline, content = asyncio.get_running_loop().time() + seconds, bytearray()
    async with httpx2.AsyncClient(
        headers={"User-Agent": f"Bridgelog/{__version__}", "Accept-Encoding": "identity"},
        proxy=proxy if proxy is None or "://" in proxy else f"http://{proxy}",
        verify=_tls_context(),
        timeout=None,
        trust_env=False,
        # A redirect would take the credentials elsewhere.
        follow_redirects=False,
    ) as client:
        async with asyncio.timeout_at(deadline):
            request = client.build_request("POST", url, content=body, headers=headers)
            response = await client.send(request, stream=True)
        # The status counts even if the body does not arrive.
        with suppress(TimeoutError, httpx2.HTTPError):
            async with asyncio.timeout_at(deadline):
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) >= _MAX_RESPONSE_BYTES:
                        break
    return response, bytes(content)


def root_cause(error: BaseException) -> str:
    """The innermost error's message. httpx2's own is often empty, or only says that all attempts failed."""
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    cause = error.__cause__ or error.__context__
    return (root_cause(cause) if cause else "") or str(error)
