"""`ensemble list` and `ensemble schema`."""

import json

from ensemble_cli.cli import options as o


def list_names(as_json: o.Json = False) -> None:
    """List model types, rules, metrics and portfolios.

    \b
    Example:
      ensemble list
    """
    from ensemble_cli.commands.listing import catalogue

    if as_json:
        print(json.dumps(catalogue()))
        return
    for heading, entries in catalogue().items():
        print(heading.capitalize().replace("_", " "))
        print("".join(f"  {name:<24}{about}\n" for name, about in entries.items()))


def schema() -> None:
    """Print the config's JSON Schema, for editors.

    \b
    Example:
      ensemble schema > config.schema.json
    """
    from ensemble_cli.commands.listing import json_schema

    print(json.dumps(json_schema(), indent=1))
