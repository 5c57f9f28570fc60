"""The run's settings, as groups of names and values."""

from msgspec.structs import asdict

from pytest_thinkbudget.records.run_info import RunInfo


def setting_groups(info: RunInfo) -> dict[str, dict[str, str]]:
    settings = asdict(info.settings)
    del settings["model"]  # a path or an address, which a shared page should not give away
    groups = {
        "Model": asdict(info.model),
        "Run": {
            "started": [session.started for session in info.sessions],
            "budgets": info.budgets,
            "samples": info.samples,
            "policies": " ".join(info.policies) or "the defaults",
        },
        "Generation": settings,
        "Versions": info.versions,
        "Task data, SHA-256": {name: suite.data_sha256 for name, suite in info.suites.items()},
    }
    shown = {
        title: {name: _text(value) for name, value in group.items() if value not in (None, [], {})}
        for title, group in groups.items()
    }
    return {title: group for title, group in shown.items() if group}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
