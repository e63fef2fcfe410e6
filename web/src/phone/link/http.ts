// Plain POSTs beside the page, which any tunnel or proxy passes.

// The daemon answers a poll within 25 s. A link that is silent for longer is dead, though no error may say so.
const POLL_MS = 40_000;
const REQUEST_MS = 15_000;

/** The daemon says that it does not know this QR code or this phone. A proxy on the way could say so too. */
export class UnknownPeerError extends Error {}

export async function post(
  route: "pair" | "connect" | "send" | "poll",
  id: string,
  body: Uint8Array,
  signal?: AbortSignal,
): Promise<Uint8Array> {
  const timeout = AbortSignal.timeout(route === "poll" ? POLL_MS : REQUEST_MS);
  const response = await fetch(`${route}?id=${id}`, {
    method: "POST",
    headers: { "Content-Type": "application/octet-stream" },
    body: body.slice(),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  });
  if (response.status === 403) throw new UnknownPeerError();
  if (!response.ok) throw new Error(`The link answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
