// What a QR code gives, and all that the phone stores.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { post } from "./http";
import { initiate, KEY_BYTES, newKey } from "./noise";

export interface Pairing {
  id: string;
  ownKey: string;
  daemonKey: string;
  /** From this phone's own view of the handshake. It matches the computer's only if nobody stood between. */
  code: string;
}

// Two daemons may stand behind one host, each with a path.
const STORED = `bridgelog.phone ${location.pathname}`;
const CODE_DIGITS = 6;
const MODELS = ["iPhone", "iPad", "Android"];

export const storedPairing = (): Pairing | null => JSON.parse(localStorage.getItem(STORED) ?? "null");

/** The daemon's key and the one-time secret, if the link has them. */
export function keysIn(link: string): Uint8Array | null {
  const text = /#pair=([\w-]{86})\s*$/.exec(link)?.[1];
  if (!text) return null;
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));
}

export async function pair(keys: Uint8Array): Promise<void> {
  const [daemonKey, secret, ownKey] = [keys.slice(0, KEY_BYTES), keys.slice(KEY_BYTES), newKey()];
  const name = MODELS.find((model) => navigator.userAgent.includes(model)) ?? "Browser";
  const { message, finish } = initiate(ownKey, daemonKey, utf8ToBytes(name), secret);
  const { payload, hash } = finish(await post("pair", bytesToHex(sha256(secret)).slice(0, 32), message));
  const id = new TextDecoder().decode(payload);
  const number = new DataView(hash.buffer, hash.byteOffset).getUint32(0);
  const code = String(number % 10 ** CODE_DIGITS).padStart(CODE_DIGITS, "0");
  const pairing: Pairing = { id, ownKey: bytesToHex(ownKey), daemonKey: bytesToHex(daemonKey), code };
  localStorage.setItem(STORED, JSON.stringify(pairing));
}
