from datetime import UTC

from django import template
from django.utils.safestring import mark_safe

from console.display import html

register = template.Library()


@register.simple_tag(takes_context=True)
def show(context: template.RequestContext, value: object) -> str:
    """Times show in the page's `zone`, if it has one."""
    return mark_safe(html(value, context.request.user, context.get("zone", UTC)))
