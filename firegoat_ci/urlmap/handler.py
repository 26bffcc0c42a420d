"""The url-map: production hostnames that lead to previews."""

from collections.abc import Callable, Collection, Mapping
from urllib.parse import parse_qsl, urlsplit

from firegoat_ci.definitions.plan import Env, Target
from firegoat_ci.gateway.dialer import basic_login
from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.gateway.hosts import host_of
from firegoat_ci.records.network import Route
from firegoat_ci.urlmap.links import Preview
from firegoat_ci.urlmap.masking import secret_values
from firegoat_ci.urlmap.proxied import ProxiedSite
from firegoat_ci.urlmap.static import StaticSite


class UrlMap:
    """One for the whole run: it keeps nothing from one request to the next."""

    route: Route = "preview"

    def __init__(self, targets: Mapping[str, Target], values: Callable[[Env], dict[str, str]]) -> None:
        targets = {host_of(host) or host: target for host, target in targets.items()}
        previews = {host: Preview.at(target.url) for host, target in targets.items() if target.url}
        self.sites: dict[str, ProxiedSite | StaticSite] = {}
        for host, target in targets.items():
            if target.url:
                # A secret that was pasted into CI's settings often ends in a line break.
                headers = {name: value.strip() for name, value in values(target.headers).items()}
                if login := basic_login(urlsplit(target.url)):
                    headers = {"Authorization": login, **headers}
                query = dict(parse_qsl(previews[host].query))
                secrets = secret_values(target.headers, headers) + secret_values({}, query)
                self.sites[host] = ProxiedSite(host, targets.keys(), previews, headers, secrets)
            elif target.directory:
                self.sites[host] = StaticSite(host, target.directory)

    @property
    def hosts(self) -> Collection[str]:
        return self.sites.keys()

    def claims(self, host: str) -> bool:
        return host in self.sites

    def forwards_to(self, host: str) -> str | None:
        site = self.sites[host]
        return site.preview.origin if isinstance(site, ProxiedSite) else None

    async def handle(self, request: Request, onward: Onward) -> Response:
        response = await self.sites[request.host].answer(request, onward)
        if response.route != "blocked":
            response.route = self.route
        return response
