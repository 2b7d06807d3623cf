"""Create routes from their configuration."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from comove_monitor.alerts.alert import ALERT_NAMES, NOTICE_NAMES
from comove_monitor.alerts.links import parse_public_url
from comove_monitor.alerts.routes.alertmanager import API_PATH, AlertmanagerRoute
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.routes.webhook import WebhookRoute
from comove_monitor.config.schema import RouteConfig
from comove_monitor.config.values import expand_environment_variables, suggest_name, validate_url
from comove_streams.errors import InputError
lazy from comove_monitor.alerts.routes.apprise import AppriseRoute
lazy from comove_monitor.alerts.routes.apprise_services import AppriseService

_ALERTMANAGER_SCHEMES = {"alertmanager": "http", "alertmanagers": "https"}


def create_routes(
    configs: Sequence[RouteConfig], public_url: str | None = None, extra_names: Sequence[str] = ()
) -> list[Route]:
    """Create one route per config. Raise `InputError` for an invalid or duplicate one.

    `extra_names` are the names of the user's own alerts, which a filter may list too.
    """
    page_url = parse_public_url(public_url) if public_url else ""
    routes: dict[str, Route] = {}
    for position, config in enumerate(configs, 1):
        location = f"route {position}"
        _validate_alert_names(config.names, (*ALERT_NAMES, *NOTICE_NAMES, *extra_names), location)
        url = expand_environment_variables(config.url, location).strip()
        secret = config.secret and expand_environment_variables(config.secret, location)
        route = _create_route(replace(config, url=url, secret=secret), position, location)
        route.public_url = page_url
        if routes.setdefault(route.key, route) is not route:
            raise InputError(
                f"{location} has the same URL as {routes[route.key].label}; merge their filters"
            )
    return list(routes.values())


def _validate_alert_names(names: Sequence[str], valid_names: Sequence[str], location: str) -> None:
    for name in names:
        if name not in valid_names:
            raise InputError(
                f"{location} has the unknown alert {name!r} in names; "
                f"did you mean {suggest_name(name, valid_names)}?"
            )


def _create_route(config: RouteConfig, position: int, location: str) -> Route:
    scheme, _, address = config.url.partition("://")
    if scheme in _ALERTMANAGER_SCHEMES:
        base_url = f"{_ALERTMANAGER_SCHEMES[scheme]}://{address}".rstrip("/").removesuffix(API_PATH)
        url = validate_url(base_url + API_PATH, location)
        return AlertmanagerRoute(replace(config, url=url), position)
    is_http = scheme in ("http", "https")
    if is_http and urlsplit(validate_url(config.url, location)).path.endswith(API_PATH):
        return AlertmanagerRoute(config, position)
    # Apprise also recognizes the https webhook URLs of Slack and Discord.
    if scheme != "http" and (service := AppriseService.from_url(config.url)):
        return AppriseRoute(config, position, service)
    if not is_http:
        raise InputError(
            f"{location} has an unsupported URL: use http(s)://, alertmanager://, or an Apprise "
            "URL such as slack://, tgram://, discord://, ntfy:// or mailto://"
        )
    return WebhookRoute(config, position)
