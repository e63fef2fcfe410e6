import { hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { post } from "./http";
import { initiate, NOTHING } from "./noise";
import type { Pairing } from "./pairing";

const ID_BYTES = 32;

export interface Channel {
  send(message: object): Promise<void>;
  /** It ends only by throwing: the link broke, or a frame was not the next that the daemon made. */
  messages<Message>(): AsyncGenerator<Message>;
}

/** One connection, with keys of its own, until `controller` is aborted. */
export async function openChannel(pairing: Pairing, controller: AbortController): Promise<Channel> {
  const { message, finish } = initiate(hexToBytes(pairing.ownKey), hexToBytes(pairing.daemonKey));
  const reply = await post("connect", pairing.id, message, controller.signal);
  const id = encodeURIComponent(new TextDecoder().decode(reply.subarray(0, ID_BYTES)));
  const { sending, receiving } = finish(reply.subarray(ID_BYTES));

  // Frames must arrive in the order of their nonces, so each waits for the one before.
  let sent = Promise.resolve();
  function send(message: object): Promise<void> {
    const frame = sending.encrypt(utf8ToBytes(JSON.stringify(message)));
    sent = sent.then(async () => void (await post("send", id, frame, controller.signal)));
    return sent;
  }

  async function* messages() {
    const decoder = new TextDecoder();
    let unfinished = "";
    while (true) {
      for (const frame of frames(await post("poll", id, NOTHING, controller.signal))) {
        const lines = decoder.decode(receiving.decrypt(frame), { stream: true }).split("\n");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop() ?? "";
        for (const line of lines) yield JSON.parse(line);
      }
    }
  }

  // It proves the keys. The daemon tells nothing before that.
  await send({});
  return { send, messages };
}

/** There is always one, so that an empty reply cannot pass for a keep-alive. */
function* frames(body: Uint8Array): Generator<Uint8Array> {
  const view = new DataView(body.buffer);
  let at = 0;
  do {
    const end = at + 2 + view.getUint16(at);
    yield body.subarray(at + 2, end);
    at = end;
  } while (at < body.length);
}
