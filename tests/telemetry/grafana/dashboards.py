"""Reads a dashboard as Grafana would."""

import json
from string import Template


def queries(folder, source, seconds=3600, **chosen):
    """The queries of each panel of that type of data source, with the variables filled in."""
    dashboard = json.loads((folder / "dashboard.json").read_text())
    values = {each["name"]: each.get("allValue", each["query"]) for each in dashboard["templating"]["list"]}
    values |= {"__range": f"{round(seconds * 1000)}ms", "__interval": "1m", **chosen}
    return {
        panel["title"]: [Template(target["expr"]).substitute(values) for target in panel["targets"]]
        for panel in dashboard["panels"]
        if panel["datasource"]["type"] == source
    }
