import "./sidebar.css";
import { useEffect, useRef, useState } from "preact/hooks";
import { journalHref, nameAfter } from "../browser/router";
import { applyTheme, savedTheme, THEMES } from "../browser/theme";
import { PauseButton } from "../calls/PauseButton";
import { BusyDot } from "../calls/StatusLabel";
import { callsOf, groupCalls } from "../model/queries";
import { useServices } from "../model/services";
import { Icon } from "../ui/Icon";
import { type PageEntry, usePages } from "./routes";

const LINK_LABELS = { connecting: "Connecting", live: "Live", offline: "Reconnecting", "signed-out": "" };

export function Sidebar({ path }: { path: string }) {
  const { store, api } = useServices();
  const link = store.link.value;
  const pages = usePages();
  const nav = useRef<HTMLDivElement>(null);
  const journals = groupCalls(callsOf(store.entries.value), "connection");
  // The journals may be more than fit, and on a phone the pages are a strip that is wider than the screen.
  useEffect(() => {
    const current = nav.current?.querySelector<HTMLElement>("[aria-current]");
    if (!current) return;
    const { offsetLeft, offsetTop, offsetWidth, parentElement: list } = current;
    nav.current?.scrollTo({ left: offsetLeft - (innerWidth - offsetWidth) / 2 });
    list?.scrollTo({ top: offsetTop - list.offsetTop - list.clientHeight / 2 });
  }, [path, store.loaded.value]);
  const isShown = (page: PageEntry) =>
    [page.path, ...Object.keys(page.tabs ?? {})].some((each) => each === path || nameAfter(`${each}/`, path));
  const linkTo = (page: PageEntry) => (
    <a key={page.path} href={page.path} aria-current={isShown(page) ? "page" : undefined}>
      <Icon name={page.icon} />
      {page.label}
    </a>
  );
  return (
    <aside class="sidebar">
      <a class="brand" href="/">
        <Icon name="bridge" />
        Bridgelog
      </a>
      <div ref={nav} class="nav">
        <nav class="nav-pages" aria-label="Pages">
          {pages.filter((page) => !page.minor).map(linkTo)}
        </nav>
        <nav class="nav-journals" aria-label="Journals">
          {journals.length > 0 && <p>Journals</p>}
          {journals.map(({ key, calls, running }) => (
            <a
              key={key}
              href={journalHref(key)}
              aria-current={key === nameAfter("/journal/", path) ? "page" : undefined}
            >
              <BusyDot on={running.length > 0} />
              <span class="clip">{key}</span>
              <small>{calls.length}</small>
            </a>
          ))}
        </nav>
        <nav class="nav-pages nav-minor" aria-label="Records and settings">
          {pages.filter((page) => page.minor).map(linkTo)}
        </nav>
      </div>
      <PauseButton />
      <footer>
        <span class={link === "live" ? "status tone-calm" : "status tone-warn"} role="status">
          <Icon name={link === "live" ? "activity" : "clock"} />
          {LINK_LABELS[link]}
        </span>
        <ThemeButton />
        <button
          type="button"
          class="button button-quiet button-icon"
          aria-label="Sign out"
          title="Sign out"
          disabled={link !== "live"}
          onClick={api.signOut}
        >
          <Icon name="leave" />
        </button>
      </footer>
    </aside>
  );
}

function ThemeButton() {
  const [theme, setTheme] = useState(savedTheme);
  const next = THEMES[THEMES.indexOf(theme) + 1] ?? THEMES[0];
  const label = `Theme: ${theme}. Switch to ${next}`;
  function change() {
    applyTheme(next);
    setTheme(next);
  }
  return (
    <button
      type="button"
      class="button button-quiet button-icon"
      aria-label={label}
      title={label}
      onClick={change}
    >
      <Icon name={theme} />
    </button>
  );
}
