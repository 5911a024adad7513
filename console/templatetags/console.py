from collections import Counter
from datetime import UTC

from django import template
from django.utils.safestring import mark_safe

from console.kit.display import counted, html
from console.kit.timeline import Item

register = template.Library()


@register.simple_tag(takes_context=True)
def show(context: template.RequestContext, value: object) -> str:
    """Times show in the page's `zone`, if it has one."""
    return mark_safe(html(value, context.request.user, context.get("zone") or UTC))


@register.filter
def tally(items: list[Item]) -> str:
    """Such as "2 postings and 1 event"."""
    counts = Counter(item.source for item in items)
    return " and ".join(counted(count, source) for source, count in sorted(counts.items(), reverse=True))
