import type { ComponentType } from "preact";
import { nameAfter } from "../browser/router";
import { useServices } from "../model/services";
import { ActivityPage } from "../pages/activity/ActivityPage";
import { AgentsPage } from "../pages/agents/AgentsPage";
import { ChangePage, ChangesPage } from "../pages/changes/ChangesPage";
import { ConnectionsPage } from "../pages/connections/ConnectionsPage";
import { ExportPage } from "../pages/export/ExportPage";
import { HistoryPage } from "../pages/history/HistoryPage";
import { InsightsPage } from "../pages/insights/InsightsPage";
import { JournalPage } from "../pages/journal/JournalPage";
import { LogPage } from "../pages/log/LogPage";
import { AgentPage } from "../pages/me/AgentPage";
import { MePage } from "../pages/me/MePage";
import { PeoplePage } from "../pages/people/PeoplePage";
import { PhonesPage } from "../pages/phones/PhonesPage";
import { EventsPage } from "../pages/telemetry/EventsPage";
import { OverviewPage } from "../pages/telemetry/OverviewPage";
import { SessionPage } from "../pages/telemetry/SessionPage";
import { SessionsPage } from "../pages/telemetry/SessionsPage";
import type { IconName } from "../ui/Icon";
import { Empty, Page } from "../ui/Page";

export interface PageEntry {
  path: string;
  label: string;
  icon: IconName;
  View: ComponentType;
  /** Its link stands below the journals. */
  minor?: true;
  /** The views that it links to itself, by path. */
  tabs?: Record<string, ComponentType>;
  ownerOnly?: true;
}

/** The pages of the navigation, in its order. */
const PAGES: PageEntry[] = [
  { path: "/", label: "Activity", icon: "activity", View: ActivityPage },
  { path: "/changes", label: "Changes", icon: "diff", View: ChangesPage },
  { path: "/agents", label: "Agents", icon: "agent", View: AgentsPage },
  { path: "/connections", label: "Connections", icon: "server", View: ConnectionsPage },
  {
    path: "/overview",
    label: "Overview",
    icon: "chart",
    View: OverviewPage,
    tabs: { "/sessions": SessionsPage, "/events": EventsPage, "/insights": InsightsPage },
  },
  { path: "/history", label: "History", icon: "clock", View: () => <HistoryPage name="" />, minor: true },
  { path: "/log", label: "Log", icon: "list", View: LogPage, minor: true },
  { path: "/me", label: "My agents", icon: "key", View: MePage, minor: true },
  { path: "/phones", label: "Phones", icon: "phone", View: PhonesPage, minor: true },
  { path: "/people", label: "People", icon: "person", View: PeoplePage, minor: true, ownerOnly: true },
  { path: "/export", label: "Export", icon: "send", View: ExportPage, minor: true, ownerOnly: true },
];

/** The pages of one thing, whose name follows the prefix. */
const NAMED_PAGES: { prefix: string; View: ComponentType<{ name: string }> }[] = [
  { prefix: "/journal/", View: JournalPage },
  { prefix: "/changes/", View: ChangePage },
  { prefix: "/history/", View: HistoryPage },
  { prefix: "/sessions/", View: SessionPage },
  { prefix: "/me/agents/", View: AgentPage },
];

export function usePages() {
  const { owner } = useServices().store.state.value.me;
  return PAGES.filter((page) => owner || !page.ownerOnly);
}

export function Route({ path }: { path: string }) {
  for (const page of usePages()) {
    const View = page.path === path ? page.View : page.tabs?.[path];
    if (View) return <View />;
  }
  for (const { prefix, View } of NAMED_PAGES) {
    const name = nameAfter(prefix, path);
    if (name) return <View key={name} name={name} />;
  }
  return (
    <Page title="Not found">
      <Empty icon="search" title="There is no page at this address">
        <a href="/">Go to Activity</a>
      </Empty>
    </Page>
  );
}
