"""The page, in Chromium. As a package, it scopes its fixtures to this directory."""
