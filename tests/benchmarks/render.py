"""A service's kind of work, in pure Python: compile and render templates with Jinja2."""

import jinja2

TEMPLATE = """
{% macro row(item) %}<td>{{ item.name | title | truncate(9) }}</td>{% endmacro %}
{% for group, items in stock | groupby("kind") %}
  <h2>{{ loop.index }}. {{ group | upper }}</h2>
  {% for item in items | sort(attribute="price") if item.price is odd %}
    {{ row(item) }} {{ "%.2f" | format(item.price * 1.2) }}{% if not loop.last %},{% endif %}
  {% else %}none{% endfor %}
{% endfor %}
"""
STOCK = [{"name": f"item number {n}", "kind": "abc"[n % 3], "price": n * 7 % 31} for n in range(40)]

for _ in range(300):
    page = jinja2.Environment(autoescape=True).from_string(TEMPLATE).render(stock=STOCK)
assert "<h2>3. C</h2>" in page
