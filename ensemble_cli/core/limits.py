"""The largest input that is accepted. docs/data.md states the same figures."""

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_TABLE_BYTES = 32 << 30
MAX_CONFIG_BYTES = 2 << 20
MAX_CONFIG_VALUES = 200_000  # with every YAML alias written out
MAX_CONFIG_DEPTH = 30
