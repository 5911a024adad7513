"""The console as a member of staff sees it, with no browser."""

import html
import re

from django.contrib.auth.models import Group, User
from django.test import Client

from console.kit.display import url_of

PASSWORD = "a long enough password"


def make_user(name, *roles):
    user = User.objects.create_user(name, password=PASSWORD, is_staff=True, is_superuser="superuser" in roles)
    user.groups.set(Group.objects.filter(name__in=roles))
    return user


class Page:
    def __init__(self, staff, response):
        self.staff, self.http, self.url = staff, response.status_code, response.wsgi_request.get_full_path()
        self.html = response.getvalue().decode()
        body = self.html.partition('id="main"')[2] or self.html
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    def __contains__(self, words):
        return words in self.text

    def __repr__(self):
        return f"{self.http} {self.url} {self.text[-1500:]}"

    def href(self, label):
        found = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>\s*{re.escape(label)}\s*</a>', self.html)
        return found and html.unescape(found[1])

    def click(self, label):
        assert self.href(label), f"No link is labelled {label} in {self}"
        href = self.href(label)
        return self.staff.open(self.url.partition("?")[0] + href if href.startswith("?") else href)

    def submit(self, **entries):
        """Sends the page's form once, with its text inputs as they stand unless given."""
        inputs = re.findall(r'<input type="(?:hidden|text|number|date)" name="(\w+)"(?: value="([^"]*)")?', self.html)
        entries = {name: html.unescape(value) for name, value in inputs} | {"reason": "The customer asked"} | entries
        return Page(self.staff, self.staff.browser.post(self.url, entries, follow=True))

    def confirm(self, **entries):
        """Goes through the review step too, if the entries call for one."""
        page = self.submit(**entries)
        return page.submit(**entries) if 'id="effect"' in page.html and "This changed" not in page else page


class Staff:
    def __init__(self, *roles, name=""):
        self.user = make_user(name or "-".join(roles), *roles)
        self.browser = Client()
        self.browser.force_login(self.user, "django.contrib.auth.backends.ModelBackend")

    def open(self, place, pk=None):
        """`place` is an address or a model."""
        return Page(self, self.browser.get(place if isinstance(place, str) else url_of(place, pk), follow=True))

    def find(self, text):
        return Page(self, self.browser.get("/admin/find/", {"q": text}, follow=True))
