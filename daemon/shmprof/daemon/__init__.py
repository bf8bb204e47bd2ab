"""The daemon. It knows layouts and merge rules, and nothing of any compiler."""
