"""Run the command line as `python -m comove`."""

from comove_monitor.cli import main

if __name__ == "__main__":
    main()
