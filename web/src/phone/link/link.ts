// The second transport: it fills the store and sends requests, as transport/ does for the web app.
import { batch, signal } from "@preact/signals";
import { ApiError } from "../../model/services";
import type { Store } from "../../model/store";
import type { ErrorReply, EventOf, Events, JournalEvent, PhoneEvents, PhoneReply } from "../../model/types";
import { type Channel, openChannel } from "./channel";
import { UnknownPeerError } from "./http";
import { type Pairing, pair, storedPairing } from "./pairing";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 8000;
const REQUEST_BYTES = 16_000;

export type Stage =
  | { name: "connecting" | "unpaired" | "unknown" | "used" }
  | { name: "unreached"; keys: Uint8Array }
  | { name: "unconfirmed"; code: string }
  | { name: "paired"; device: string };

// A phone's state has only a summary of each connection, which is all that its pages read.
type Message = JournalEvent | EventOf<Omit<PhoneEvents, keyof Events>>;

export class PhoneLink {
  readonly stage = signal<Stage>({ name: "connecting" });
  private controller = new AbortController();
  private channel: Channel | null = null;
  private readonly waiting = new Map<number, (reply: PhoneReply | null) => void>();
  private asked = 0;
  private retry: number | undefined;
  private delay = FIRST_RETRY_MS;
  private isWanted = false;

  constructor(private readonly store: Store) {
    // A sleeping phone's link is dead long before an error says so, and a hidden page has no use for one.
    const renew = () => this.isWanted && this.connect();
    document.addEventListener("visibilitychange", renew);
    addEventListener("online", renew);
  }

  async pair(keys: Uint8Array): Promise<void> {
    this.stop({ name: "connecting" });
    try {
      await pair(keys);
    } catch (error) {
      return this.stop(error instanceof UnknownPeerError ? { name: "used" } : { name: "unreached", keys });
    }
    this.connect();
  }

  /** Each connection starts with the whole journal, so there is no gap and no repeat. */
  async connect(): Promise<void> {
    const pairing = storedPairing();
    if (!pairing) return this.stop({ name: "unpaired" });
    this.disconnect();
    if (!this.isWanted) this.stage.value = { name: "connecting" };
    this.isWanted = true;
    if (document.hidden) return;
    const controller = this.controller;
    try {
      const channel = await openChannel(pairing, controller);
      this.channel = channel;
      for await (const message of channel.messages<Message>()) this.receive(message, pairing);
    } catch (error) {
      if (controller !== this.controller) return;
      // The key is kept, since a proxy could have said that.
      if (error instanceof UnknownPeerError) return this.stop({ name: "unknown" });
      this.disconnect();
      this.store.link.value = "offline";
      this.retry = setTimeout(() => this.connect(), this.delay);
      this.delay = Math.min(this.delay * 2, LONGEST_RETRY_MS);
    }
  }

  /** A request is never sent twice. */
  request = async (method: string, path: string, body?: object): Promise<unknown> => {
    const { channel, controller } = this;
    if (!channel) throw new ApiError("The phone is not connected to Bridgelog, so nothing was sent.");
    // The daemon would close the channel, and a view that asks again at each connection would never get one.
    if (new Blob([path, JSON.stringify(body ?? {})]).size > REQUEST_BYTES)
      throw new ApiError("That is too long to send from a phone.");
    const id = ++this.asked;
    const answered = new Promise<PhoneReply | null>((resolve) => this.waiting.set(id, resolve));
    channel.send({ id, method, path, body }).catch(() => controller.abort());
    const reply = await answered;
    this.waiting.delete(id);
    if (!reply)
      throw new ApiError("The link dropped before Bridgelog answered. Look at how things stand now.");
    if (reply.status !== 200)
      throw new ApiError((reply.body as ErrorReply).error ?? `Bridgelog answered ${reply.status}.`);
    return reply.body;
  };

  private receive(message: Message, pairing: Pairing) {
    switch (message.name) {
      case "unconfirmed":
        this.store.link.value = "connecting";
        this.stage.value = { name: "unconfirmed", code: pairing.code };
        break;
      case "welcome":
        this.store.rights.value = message.data.control ? "control" : "view";
        this.stage.value = { name: "paired", device: message.data.device };
        break;
      case "reply":
        this.waiting.get(message.data.id)?.(message.data);
        break;
      default:
        if (message.name === "ready") this.delay = FIRST_RETRY_MS;
        this.store.apply(message);
    }
  }

  private disconnect() {
    clearTimeout(this.retry);
    this.controller.abort();
    this.controller = new AbortController();
    this.channel = null;
    for (const resolve of this.waiting.values()) resolve(null);
    // A warning stays up through each retry, which may hang for a long time.
    if (this.store.link.value === "live") this.store.link.value = "connecting";
  }

  private stop(stage: Stage) {
    this.disconnect();
    this.isWanted = false;
    batch(() => {
      this.store.apply({ name: "reset", data: {} });
      this.store.apply({ name: "ready", data: {} });
      this.store.link.value = "connecting";
      this.store.loaded.value = false;
      this.stage.value = stage;
    });
  }
}
