"""An authorization server, and a store behind it that takes only its tokens."""

import asyncio
import base64
import hashlib
import secrets
from collections import Counter

import aiohttp
import jwt
from aiohttp import web
from yarl import URL

from cutonce.backends.oauth import OAuthClient
from tests.support.fake import Store


class Protected(Store):
    def __init__(self, **data):
        super().__init__(**data)
        self.person = "ann"
        """Who signs in."""
        self.lifetime = 3600
        self.tokens, self.refresh_tokens, self.codes = {}, {}, {}
        self.issued, self.forms, self.seen = [], [], []
        """Every token, every request for one, and `(holder, tool)` of every call."""
        self.delay = 0
        self.refuses_after_acting = set()
        self.revocable = {"access_token", "refresh_token"}

    @property
    def origin(self):
        return self.url.removesuffix("/mcp")

    @property
    def grants(self):
        return Counter(form["grant_type"].rpartition(":")[2] for form in self.forms)

    def application(self):
        app = super().application()
        app.router.add_get("/.well-known/oauth-protected-resource/mcp", self._resource)
        app.router.add_get("/.well-known/oauth-authorization-server", self._metadata)
        app.router.add_post("/register", self._register)
        app.router.add_get("/authorize", self._authorize)
        app.router.add_post("/token", self._token)
        app.router.add_post("/revoke", self._revoke)
        app.router.add_route("*", "/api/me", self._me)
        return app

    async def handle(self, request):
        if not (holder := self._holder(request)):
            return self._challenge()
        tool = (await request.json()).get("params", {}).get("name")
        self.seen += [(holder, tool)] if tool else []
        response = await super().handle(request)
        return self._challenge() if tool in self.refuses_after_acting else response

    def _holder(self, request):
        return self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))

    def _challenge(self):
        return web.Response(status=401, headers={"WWW-Authenticate": 'Bearer scope="store"'})

    async def _me(self, request):
        self.seen.append((holder := self._holder(request), request.method))
        return web.json_response({"me": holder}) if holder else self._challenge()

    async def _resource(self, request):
        return web.json_response({"resource": self.url, "authorization_servers": [self.origin]})

    async def _metadata(self, request):
        paths = {"authorization": "authorize", "token": "token", "registration": "register"}
        paths |= {} if self.revocable is None else {"revocation": "revoke"}
        return web.json_response(
            {"issuer": self.origin} | {f"{k}_endpoint": f"{self.origin}/{v}" for k, v in paths.items()}
        )

    async def _register(self, request):
        return web.json_response({"client_id": "registered", "token_endpoint_auth_method": "none"}, status=201)

    async def _authorize(self, request):
        self.codes[code := secrets.token_hex(8)] = request.query["code_challenge"]
        raise web.HTTPFound(URL(request.query["redirect_uri"]).with_query(code=code, state=request.query["state"]))

    async def _revoke(self, request):
        form = dict(await request.post())
        if form["client_id"] != "registered" or (kind := form["token_type_hint"]) not in self.revocable:
            return web.json_response({"error": "unsupported_token_type", "error_description": str(form)}, status=400)
        (self.tokens if kind == "access_token" else self.refresh_tokens).pop(form["token"], None)
        return web.Response()

    async def _token(self, request):
        self.forms.append(form := dict(await request.post()))
        await asyncio.sleep(self.delay)
        kind = form["grant_type"]
        if kind == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            holder = self.codes.pop(form["code"]) == proof.rstrip("=") and self.person
        elif kind == "refresh_token":
            holder = self.refresh_tokens.pop(form["refresh_token"], None)
        elif request.headers.get("Authorization") != f"Basic {base64.b64encode(b'proxy:proxy-secret').decode()}":
            return web.json_response({"error": "invalid_client"}, status=401)
        elif kind == "client_credentials":
            holder = "proxy"
        else:
            holder = jwt.decode(form["subject_token"], options={"verify_signature": False})["sub"]
        if holder in (None, False, "banned"):
            return web.json_response({"error": "invalid_grant", "error_description": str(form)}, status=400)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.issued += [access, refresh]
        self.tokens[access] = self.refresh_tokens[refresh] = holder
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": self.lifetime, "refresh_token": refresh}
        return web.json_response(answer | {"id_token": jwt.encode({"sub": holder}, None, "none")})


async def browse(address):
    async with aiohttp.ClientSession() as browser, browser.get(address) as page:
        return page.status


async def sign_in(file, backend, person=browse):
    """`cutonce login`, with a person who agrees at once."""
    visits = []
    try:
        async with OAuthClient(backend, file) as client:
            await client.login(lambda address, arrive: visits.append(asyncio.ensure_future(person(address))))
    finally:
        await asyncio.gather(*visits, return_exceptions=True)
