"""The pages, which `report --html` writes and `serve` shows live."""
