"""An identity provider, and the `auth` that trusts it."""

import time

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

JWT = """
auth:
  jwt: {jwks: "${JWKS}", issuer: "https://issuer.example", audience: tools, rolesClaim: realm.roles, approverRole: boss}
"""


def _public(key):
    kind = jwt.algorithms.ECAlgorithm if isinstance(key, ec.EllipticCurvePrivateKey) else jwt.algorithms.RSAAlgorithm
    return kind.to_jwk(key.public_key(), as_dict=True)


class Provider:
    """An identity provider's key set."""

    def __init__(self):
        self.keys = {"first": ec.generate_private_key(ec.SECP256R1())}
        self.fetches, self.down = 0, False
        self.stated = {}
        """Added to each key that is published."""

    async def publish(self, request):
        self.fetches += 1
        keys = [_public(key) | {"kid": name, **self.stated} for name, key in self.keys.items()]
        return web.json_response({"keys": keys}, status=500 if self.down else 200)

    def token(self, kid="first", key=None, alg="ES256", **claims):
        usual = {"iss": "https://issuer.example", "aud": "tools", "sub": "bot", "exp": time.time() + 3600}
        given = {name: value for name, value in (usual | {"realm": {"roles": ["ops"]}} | claims).items() if value}
        return jwt.encode(given, None if alg == "none" else key or self.keys[kid], alg, {"kid": kid})
