"""One module for each verb that users type."""
