"""Configure Apprise's plugins for each alert: its priority, and the key of its incident."""

from typing import Any, Self
from urllib.parse import quote

import apprise
from apprise.plugins import url_to_dict
lazy from apprise.plugins.jira import JIRA_API_LOOKUP
lazy from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from comove_monitor.alerts.alert import Alert

# The tables are keyed by the plugin's class name, because a service can have several schemes.
_OPSGENIE_PLUGINS = ("NotifyOpsgenie", "NotifyJira")
_OPSGENIE_PRIORITIES = {"critical": "P1", "warning": "P3", "info": "P5"}
_PRIORITIES = dict.fromkeys(_OPSGENIE_PLUGINS, _OPSGENIE_PRIORITIES) | {
    "NotifyNtfy": {"critical": "max"},
    # Pushover's `emergency` would repeat until it is acknowledged.
    "NotifyPushover": {"critical": "high"},
    "NotifyGotify": {"critical": "high"},
}
# The URL parameters that identify an incident, in a plugin that can resolve one.
_INCIDENT_KEY_PARAMETERS = ("dedup", "alias", "entity_id")


class AppriseService:
    """The service at one Apprise URL. A parameter in the URL overrides the one chosen here."""

    def __init__(self, arguments: dict[str, Any], plugin: Any) -> None:
        self._arguments = arguments
        self._asset = plugin.asset
        self._plugin_name = type(plugin).__name__
        self._key_argument = _find_incident_key_argument(plugin.template_args)
        self._plugins_by_priority: dict[str | None, Any] = {}
        self.opens_incidents = self._key_argument is not None

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        """Return the service, or None if Apprise does not support `url`."""
        asset = apprise.AppriseAsset(
            async_mode=False, app_id="comove", app_desc="comove", image_path_mask=False
        )
        asset.image_url_mask = asset.image_url_logo = ""
        arguments = url_to_dict(url)  # type: ignore[no-untyped-call]
        plugin = arguments and apprise.Apprise.instantiate(dict(arguments), asset=asset)
        return None if arguments is None or plugin is None else cls(arguments, plugin)

    def get_plugin(self, alert: Alert, link: str) -> Any:
        """Return a plugin instance for the message whose most urgent alert is `alert`."""
        priorities = _PRIORITIES.get(self._plugin_name, {})
        priority = None if alert.status == "resolved" else priorities.get(alert.severity)
        if self._key_argument:
            return self._create_incident_plugin(self._key_argument, alert, priority, link)
        # An instance is reused because it stores the service's rate limit and login session.
        if priority not in self._plugins_by_priority:
            # By default, Apprise sends a message that is too long, and the service rejects it.
            defaults = {"priority": priority, "overflow": "split"}
            self._plugins_by_priority[priority] = self._create_plugin(defaults, {})
        return self._plugins_by_priority[priority]

    def get_close_url(self, plugin: Any) -> str | None:
        """Return the URL that closes the alert of an Opsgenie or Jira `plugin`, or else None."""
        if self._plugin_name not in _OPSGENIE_PLUGINS or plugin.action != "map":
            return None
        api_urls = JIRA_API_LOOKUP if self._plugin_name == "NotifyJira" else OPSGENIE_API_LOOKUP
        return f"{api_urls[plugin.region_name]}/{quote(plugin.alias, safe='')}/close"

    def _create_incident_plugin(
        self, key_argument: str, alert: Alert, priority: str | None, link: str
    ) -> Any:
        defaults: dict[str, Any] = {"priority": priority, "action": "map"}
        if self._plugin_name in _OPSGENIE_PLUGINS and alert.status != "resolved":
            # `map` converts an info message to a note on an earlier alert, or drops it.
            defaults["action"] = "new"
        if self._plugin_name == "NotifyPagerDuty":
            # PagerDuty rejects a summary of over 1,024 characters.
            defaults |= {"overflow": "truncate", "click": link}
        # A key in the URL is a prefix, because alerts that share a key would resolve each other.
        key_prefix = (self._arguments.get(key_argument) or "").strip("/ ") or "comove"
        return self._create_plugin(defaults, {key_argument: f"{key_prefix}-{alert.id}"})

    def _create_plugin(self, defaults: dict[str, Any], overrides: dict[str, Any]) -> Any:
        missing_arguments = {
            name: value
            for name, value in defaults.items()
            if value and not self._arguments.get(name)
        }
        arguments = self._arguments | missing_arguments | overrides
        return apprise.Apprise.instantiate(arguments, asset=self._asset, suppress_exceptions=False)


def _find_incident_key_argument(parameters: dict[str, dict[str, Any]]) -> str | None:
    """Return the constructor argument for the incident key, given a plugin's `template_args`."""
    if "map" not in parameters.get("action", {}).get("values", ()):
        return None
    for name in _INCIDENT_KEY_PARAMETERS:
        if name in parameters:
            target = parameters[name].get("alias_of", name)
            return str(parameters.get(target, {}).get("map_to", target))
    return None
