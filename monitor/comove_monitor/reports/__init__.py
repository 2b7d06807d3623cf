"""Reports of `analyze` and `backtest`: one section model, its renderers and figure builders."""
