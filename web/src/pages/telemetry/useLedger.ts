import { address } from "../../browser/router";
import { useServices } from "../../model/services";
import { useCursor } from "../../ui/Pager";
import { useLoaded } from "../../ui/useLoaded";

// Agents may deliver many times a second.
const DELAY_MS = 1500;

/** What `load` gives for the address as it is, kept up to date as the ledger changes. Older pages hold still. */
export function useLedger<Value>(load: () => Promise<Value>) {
  const { store } = useServices();
  const cursor = useCursor();
  return useLoaded(load, address.value.search, !cursor, { trigger: store.deliveries, delayMs: DELAY_MS });
}
