import "./tabs.css";
import { address, historyHref, href, journalHref } from "../browser/router";
import { useServices } from "../model/services";

/** The views of one connection. */
export function ConnectionTabs({ name }: { name: string }) {
  const { store } = useServices();
  const views = {
    Journal: journalHref(name),
    ...(store.rights.value === "all" && { Changes: href("/changes", { connection: name }) }),
    History: historyHref(name),
    Log: href("/log", { connection: name }),
  };
  // A member has the history and the log only of what their agents may use.
  if (store.state.value.history_connections?.includes(name) === false) return null;
  const section = (path: string) => path.split(/[/?]/)[1];
  return (
    <nav class="tabs" aria-label="Views">
      {Object.entries(views).map(([label, link]) => (
        <a
          key={label}
          href={link}
          aria-current={section(link) === section(address.value.pathname) ? "page" : undefined}
        >
          {label}
        </a>
      ))}
    </nav>
  );
}
