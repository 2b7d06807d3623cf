"""Serve the recommended action for each alert, which Alertmanager's alerts link to."""

from html import escape

from aiohttp import web

from comove_monitor.alerts.catalog import ADVICE

_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>comove: what to do about an alert</title>
<link rel="icon" href="data:,">
<style>
:root {{ color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }}
main {{ max-width: 44rem; margin: auto }}
section {{ padding: 0 1rem }}
section:target {{ outline: 2px solid }}
</style>
<main><h1>What to do about an alert</h1><p><a href=".">Open the monitor</a></p>
{sections}
<p>Any other name is one of the rules or detectors in your configuration.</p>
</main>
</html>
"""


async def get_runbook(_: web.Request) -> web.Response:
    sections = "\n".join(
        f'<section id="{name}"><h2>{name}</h2><p>{escape(advice)}</p></section>'
        for name, advice in ADVICE.items()
    )
    return web.Response(text=_TEMPLATE.format(sections=sections), content_type="text/html")
